// Command berth is the CSI driver that runs on each node, and the subcommands that ask it.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"
	"k8s.io/klog/v2"
)

const defaultStateDir = "/var/lib/berth-state"

// failure is an error of the work itself. Any other is one of usage.
type failure struct{ error }

func failed(err error) error {
	if err == nil {
		return nil
	}
	return failure{err}
}

func main() {
	root := driverCommand()
	root.SilenceUsage, root.SilenceErrors, root.CompletionOptions = true, true, cobra.CompletionOptions{DisableDefaultCmd: true}
	root.AddCommand(adminCommands()...)

	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, syscall.SIGINT)
	command, err := root.ExecuteContextC(ctx)
	stop()
	klog.Flush()
	if _, isFailure := errors.AsType[failure](err); isFailure {
		fmt.Fprintln(os.Stderr, "berth:", err)
		os.Exit(1)
	} else if err != nil {
		fmt.Fprintf(os.Stderr, "berth: %v\nSee \"%s --help\".\n", err, command.CommandPath())
		os.Exit(2)
	}
}
