package cli

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/berth-csi/berth/internal/cluster/remote"
	"github.com/berth-csi/berth/internal/cluster/repair"
	"github.com/berth-csi/berth/internal/cluster/survey"
	"github.com/berth-csi/berth/internal/volume"
)

func releaseCommand(s *session) *cobra.Command {
	command := &cobra.Command{
		Use:   "release NODE",
		Short: "Give up the volumes of a node or a disk that is gone for good",
		Long: `Give up the volumes of a node or a disk that is gone for good, in all namespaces.

It deletes their claims, PVs and stuck pods, so that StatefulSets start again with empty volumes.
It sets Retain first and deletes no data: if the disk returns, "kubectl berth adopt" finds it.
A Ready node is refused, unless the pool that --pool names is missing. That pool is then
forgotten, so that a replacement disk can take its place.`,
		Example: `  # See what a dead node's loss would touch
  kubectl berth release worker-2 --dry-run

  # The node runs, but its NVMe disk has failed
  kubectl berth release worker-2 --pool fast`,
		Args:              needs("the node to release", 1, 1),
		ValidArgsFunction: s.complete(nodeNames),
	}
	consent := addConsentFlags(command)
	pool := command.Flags().String("pool", "", "Release only this pool")
	command.RunE = func(command *cobra.Command, args []string) (err error) {
		node, _ := cutKind(args[0], nodeKinds)
		if len(validation.IsDNS1123Subdomain(node)) > 0 {
			return fmt.Errorf("%q is not the name of a node: see `kubectl get nodes`", args[0])
		}
		if *s.kube.Namespace != "" {
			return errors.New("release acts on a node's volumes in all namespaces: leave out --namespace")
		}
		// An empty --pool "$POOL" must not widen to the whole node.
		if command.Flags().Changed("pool") {
			if *pool, err = volume.ParsePoolName(*pool); err != nil {
				return err
			}
		}
		return s.apply(command.Context(), consent, func(cluster *remote.Cluster, picture *survey.Survey) (*repair.Plan, error) {
			return repair.Release(cluster, picture, node, *pool)
		})
	}
	return command
}
