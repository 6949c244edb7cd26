package cli

import (
	"math"

	"github.com/spf13/cobra"

	"github.com/berth-csi/berth/internal/cluster/remote"
	"github.com/berth-csi/berth/internal/cluster/repair"
	"github.com/berth-csi/berth/internal/cluster/survey"
)

func pruneCommand(s *session) *cobra.Command {
	command := &cobra.Command{
		Use:   "prune VOLUME...",
		Short: "Delete volumes that have no PV, and their data",
		Long: `Delete volumes that have no PV and are not being created, and their data.

VOLUME is a volume's ID, or the name that its PV had. There is no way to say "all":
after a rebuild or a release, such a volume is the only copy.`,
		Example: `  # Find them: their health is NoPV
  kubectl berth volumes -A -o wide

  kubectl berth prune pvc-0b5e6c1a-7f0e-4a53-9d3c-2f1d8a6b4c77`,
		Args:              needs("each volume to delete", 1, math.MaxInt),
		ValidArgsFunction: s.complete(orphanIDs),
	}
	consent := addConsentFlags(command)
	node := s.addNodeFlag(command, "Look only on this node")
	command.RunE = func(command *cobra.Command, args []string) error {
		names := make([]string, len(args))
		for i, arg := range args {
			names[i], _ = cutKind(arg, pvKinds)
		}
		return s.apply(command.Context(), consent, func(cluster *remote.Cluster, picture *survey.Survey) (*repair.Plan, error) {
			return repair.Prune(cluster, picture, names, node())
		})
	}
	return command
}
