package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"

	"github.com/spf13/cobra"

	"github.com/berth-csi/berth/internal/admin"
	"github.com/berth-csi/berth/internal/report"
)

func moveCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "move STEP",
		Short: `Take one step for "kubectl berth move", by the order on the standard input`,
		Long:  `Take one step for "kubectl berth move", by the order on the standard input. The step "send" stops when that is closed.`,
		Args:  cobra.ExactArgs(1),
	}
	stateDir := addStateDirFlag(command)
	command.RunE = func(command *cobra.Command, args []string) error {
		var order json.RawMessage
		if json.NewDecoder(io.LimitReader(command.InOrStdin(), admin.MaxOrderBytes)).Decode(&order) != nil {
			return failed(errors.New(`the standard input holds no order: use "kubectl berth move"`))
		}
		ctx, stop := context.WithCancelCause(command.Context())
		defer stop(nil)
		if report.Step(args[0]) == report.Send {
			// A container runtime does not end this process when the plugin dies, but closes its input.
			go func() {
				_, _ = io.Copy(io.Discard, command.InOrStdin())
				stop(errors.New("the standard input was closed"))
			}()
		}
		return failed(admin.Ask(ctx, *stateDir, admin.Move, args[0], bytes.NewReader(order), command.OutOrStdout()))
	}
	return command
}
