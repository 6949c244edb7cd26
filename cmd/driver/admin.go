package main

import (
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/berth-csi/berth/internal/admin"
)

func adminCommands() []*cobra.Command {
	var repair bool
	fsck := asking("fsck VOLUME_ID", "Check the filesystem of a loop volume that is not in use", true, func() string {
		if repair {
			return admin.Repair
		}
		return admin.Check
	})
	fsck.Flags().BoolVar(&repair, "repair", false, "repair it, which may discard what is damaged")
	return []*cobra.Command{
		asking("report", "Print the node's pools, volumes and snapshots as JSON", true, func() string { return admin.Report }),
		asking("forget-pool NAME", "Let another disk take the place of a missing pool", false, func() string { return admin.ForgetPool }),
		asking("delete VOLUME_ID", "Delete a volume that is not in use, with its data", false, func() string { return admin.Delete }),
		asking("set-claim VOLUME_ID NAMESPACE/NAME", "Record the claim that a volume now belongs to", false, func() string { return admin.SetClaim }),
		fsck,
		moveCommand(),
	}
}

// asking makes a subcommand that sends one request, about its arguments, to the running driver.
func asking(use, short string, prints bool, request func() string) *cobra.Command {
	command := &cobra.Command{Use: use, Short: short, Args: cobra.ExactArgs(strings.Count(use, " "))}
	stateDir := addStateDirFlag(command)
	command.RunE = func(command *cobra.Command, args []string) error {
		out := io.Discard
		if prints {
			out = command.OutOrStdout()
		}
		return failed(admin.Ask(command.Context(), *stateDir, request(), strings.Join(args, " "), nil, out))
	}
	return command
}

func addStateDirFlag(command *cobra.Command) *string {
	return command.Flags().String("state-dir", defaultStateDir, "the running driver's state directory")
}
