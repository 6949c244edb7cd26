package cli

import (
	"context"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-csi/berth/internal/cli/terminal"
	"github.com/berth-csi/berth/internal/cluster/remote"
	"github.com/berth-csi/berth/internal/cluster/repair"
	"github.com/berth-csi/berth/internal/cluster/survey"
	"github.com/berth-csi/berth/internal/report"
	"github.com/berth-csi/berth/internal/shell"
)

func fsckCommand(s *session) *cobra.Command {
	command := &cobra.Command{
		Use:   "fsck CLAIM",
		Short: "Check the filesystem of a loop volume that is not mounted",
		Long: `Check the filesystem of a loop volume that is not mounted. It only reads, unless --repair is given.

It exits 1 if the filesystem has errors. For a volume that has no claim, give its ID.`,
		Example: `  kubectl berth fsck -n shop data-db-0

  kubectl berth fsck -n shop data-db-0 --repair`,
		Args:              needs("the claim to check", 1, 1),
		ValidArgsFunction: s.complete(claimNames),
	}
	consent := addConsentFlags(command)
	mend := command.Flags().Bool("repair", false, "Repair the filesystem, which can discard damaged files")
	command.RunE = func(command *cobra.Command, args []string) error {
		claim, err := s.objectName(args[0], claimKinds)
		if err != nil {
			return err
		}
		if *mend {
			return s.mend(command.Context(), consent, claim)
		}
		return s.check(command.Context(), claim)
	}
	return command
}

func (s *session) check(ctx context.Context, claim types.NamespacedName) error {
	cluster, picture, err := s.survey(ctx, claim.Namespace)
	if err != nil {
		return err
	}
	v, err := repair.Checkable(picture, claim)
	if err != nil {
		return err
	}
	outcome, err := repair.Check(ctx, cluster, v)
	if err != nil {
		return err
	}
	return s.showCheck(outcome, "The filesystem has errors. Repair it with: "+shell.Berth("fsck", "-n", claim.Namespace, claim.Name, "--repair"))
}

func (s *session) mend(ctx context.Context, c *consent, claim types.NamespacedName) error {
	return s.apply(ctx, c, func(cluster *remote.Cluster, picture *survey.Survey) (*repair.Plan, error) {
		v, err := repair.Checkable(picture, claim)
		if err != nil {
			return nil, err
		}
		return repair.Mend(cluster, v, func(outcome *report.Check) error {
			return s.showCheck(outcome, "The filesystem still has errors. Restore the claim from a snapshot or a backup.")
		}), nil
	})
}

func (s *session) showCheck(outcome *report.Check, ifDamaged string) error {
	s.out.Block(terminal.Plain, "", outcome.Output)
	if !outcome.Clean {
		s.out.Linef(terminal.Bad, "%s", ifDamaged)
		return errFound
	}
	s.out.Linef(terminal.Good, "The filesystem is clean.")
	return nil
}
