// Package cli is the command line of the kubectl plugin: flags, help, questions and output.
package cli

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/cli-runtime/pkg/genericiooptions"

	"github.com/berth-csi/berth/internal/cli/terminal"
	"github.com/berth-csi/berth/internal/version"
)

// Exit statuses, as with `kubectl diff`.
const (
	exitFound  = 1
	exitFailed = 2
)

// errFound ends a command that did its job, and has printed the problems that it found.
var errFound = errors.New("found problems")

// Run runs the plugin and returns its exit status.
func Run(ctx context.Context, streams genericiooptions.IOStreams, args []string) int {
	s := &session{
		streams: streams, out: terminal.New(streams.Out), errOut: terminal.New(streams.ErrOut),
		kube: genericclioptions.NewConfigFlags(true),
	}
	root := rootCommand(s)
	root.SetArgs(args)
	switch err := root.ExecuteContext(ctx); {
	case err == nil:
		return 0
	case errors.Is(err, errFound):
		return exitFound
	default:
		s.errOut.Block(terminal.Bad, "", "error: "+err.Error())
		return exitFailed
	}
}

func rootCommand(s *session) *cobra.Command {
	root := &cobra.Command{
		Use:   "kubectl-berth",
		Short: "Inspect, explain and repair node-local volumes",
		Example: `  # See how full each node is
  kubectl berth status

  # Find out why a pod does not start
  kubectl berth doctor -n shop db-0`,
		Annotations:   map[string]string{cobra.CommandDisplayNameAnnotation: "kubectl berth"},
		Version:       version.Version,
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.SetIn(s.streams.In)
	root.SetOut(s.streams.Out)
	root.SetErr(s.streams.ErrOut)
	s.kube.AddFlags(root.PersistentFlags())
	root.PersistentFlags().DurationVar(&s.nodeTimeout, "node-timeout", 10*time.Second, "How long each node's driver has to answer")
	cobra.CheckErr(root.RegisterFlagCompletionFunc("namespace", s.complete(namespaceNames)))
	root.AddCommand(
		statusCommand(s),
		volumesCommand(s),
		doctorCommand(s),
		moveCommand(s),
		drainCommand(s),
		releaseCommand(s),
		adoptCommand(s),
		pruneCommand(s),
		fsckCommand(s),
	)
	return root
}

// needs checks the number of arguments, and says what they are for.
func needs(what string, least, most int) cobra.PositionalArgs {
	return func(command *cobra.Command, args []string) error {
		if len(args) < least || len(args) > most {
			return fmt.Errorf("name %s: %s", what, command.UseLine())
		}
		return nil
	}
}
