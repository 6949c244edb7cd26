// Command kubectl-berth is the kubectl plugin that inspects, explains and repairs node-local volumes.
package main

import (
	"context"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericiooptions"
	_ "k8s.io/client-go/plugin/pkg/client/auth" // Kubeconfigs that use OIDC.

	"github.com/berth-csi/berth/internal/cli"
)

func main() {
	args := os.Args[1:]
	// kubectl completes a plugin's arguments by running a program of this name, which can be a link to this one.
	if strings.HasPrefix(filepath.Base(os.Args[0]), "kubectl_complete-") {
		args = append([]string{cobra.ShellCompRequestCmd}, args...)
	}
	streams := genericiooptions.IOStreams{In: os.Stdin, Out: os.Stdout, ErrOut: os.Stderr}
	os.Exit(cli.Run(context.Background(), streams, args))
}
