package cli

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/berth-csi/berth/internal/cluster/remote"
	"github.com/berth-csi/berth/internal/cluster/repair"
	"github.com/berth-csi/berth/internal/cluster/survey"
)

func adoptCommand(s *session) *cobra.Command {
	command := &cobra.Command{
		Use:   "adopt [VOLUME[=[NAMESPACE/]CLAIM]...]",
		Short: "Recreate PVs from the pools' records, after a rebuild or a disk's move",
		Long: `Recreate PVs from the pools' records, after a cluster is rebuilt or a disk is moved to another node.

Each PV has Retain and waits for a claim with the old name, so run this before applying your workloads.
It never replaces a bound claim, and does not choose between two volumes for one claim.
With no VOLUME it takes all that need it, in all namespaces unless --namespace is given.`,
		Example: `  # Bring back everything
  kubectl berth adopt

  # Bring back one volume under another name
  kubectl berth adopt pvc-0b5e6c1a-7f0e-4a53-9d3c-2f1d8a6b4c77=shop/data-old`,
		ValidArgsFunction: s.complete(orphanIDs),
	}
	consent := addConsentFlags(command)
	node := s.addNodeFlag(command, "Look only on this node")
	class := command.Flags().String("storage-class", "", "The class of PVs whose claims do not exist yet (default: the first that fits the volume)")
	command.RunE = func(command *cobra.Command, args []string) error {
		options := repair.AdoptOptions{Node: node(), Namespace: *s.kube.Namespace, Class: strings.TrimSpace(*class)}
		for _, arg := range args {
			choice, err := parseChoice(arg)
			if err != nil {
				return err
			}
			options.Choices = append(options.Choices, choice)
		}
		return s.apply(command.Context(), consent, func(cluster *remote.Cluster, picture *survey.Survey) (*repair.Plan, error) {
			return repair.Adopt(cluster, picture, options)
		})
	}
	return command
}

func parseChoice(text string) (repair.Choice, error) {
	name, claim, mapped := strings.Cut(text, "=")
	var choice repair.Choice
	choice.Volume, _ = cutKind(name, pvKinds)
	choice.Claim.Name, _ = cutKind(claim, claimKinds)
	if namespace, name, ok := strings.Cut(choice.Claim.Name, "/"); ok {
		choice.Claim.Namespace, choice.Claim.Name = namespace, name
	}
	if choice.Volume == "" || mapped && choice.Claim.Name == "" {
		return choice, fmt.Errorf("%q is incomplete: write VOLUME, VOLUME=CLAIM or VOLUME=NAMESPACE/CLAIM", text)
	}
	return choice, nil
}
