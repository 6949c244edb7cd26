package repair

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-csi/berth/internal/cluster/objects"
	"github.com/berth-csi/berth/internal/cluster/remote"
	"github.com/berth-csi/berth/internal/cluster/survey"
	"github.com/berth-csi/berth/internal/report"
	"github.com/berth-csi/berth/internal/shell"
	"github.com/berth-csi/berth/internal/volume"
)

var provisionedName = regexp.MustCompile(`^pvc-[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$`)

// Prune plans to delete the named volumes, which must have no PV. If one is refused, all are.
// If node is not empty, only that node is searched.
func Prune(cluster *remote.Cluster, picture *survey.Survey, names []string, node string) (*Plan, error) {
	if err := checkNode(picture, node); err != nil {
		return nil, err
	}
	plan := &Plan{}
	var doomed []*survey.Volume
	var refusals []error
	for _, name := range names {
		v, err := prunable(picture, name, node)
		switch {
		case err != nil:
			refusals = append(refusals, err)
		case v == nil:
			plan.Note("No node has a volume %s. It may have been deleted already.", name)
		case !slices.Contains(doomed, v):
			doomed = append(doomed, v)
		}
	}
	if len(refusals) > 0 {
		return nil, errors.Join(refusals...)
	}
	for _, v := range doomed {
		plan.Add(func(ctx context.Context) error { return deleteOrphan(ctx, cluster, v) },
			"Delete volume %s, with its %s of data", v.Describe(), volume.FormatSize(v.Record.Size))
		plan.Note("This cannot be undone. After a rebuild or a release, a volume with no PV is the only copy of its data.")
	}
	return plan, nil
}

// prunable returns no volume and no error for one that is already gone.
func prunable(picture *survey.Survey, name, node string) (*survey.Volume, error) {
	v, err := picture.Find(name, node)
	switch {
	case err != nil:
		return nil, err
	case v == nil:
		return nil, checkGone(picture, name, node)
	case v.PV != nil:
		return nil, fmt.Errorf("volume %s belongs to PV %s: delete its claim, and then the PV if it is retained", name, v.PV.Name)
	case v.Transit != "":
		return nil, fmt.Errorf("volume %s %s: leave it alone", name, v.Transit)
	case v.Lost != nil:
		return nil, fmt.Errorf("claim %s still names volume %s: bind them again with `%s`, or delete the claim first",
			survey.NameOf(v.Lost), name, shell.Berth("adopt", v.ID))
	case v.InUse:
		return nil, fmt.Errorf("volume %s is mounted on %s: stop the pod that uses it", name, v.Node.Name)
	}
	return v, nil
}

func checkGone(picture *survey.Survey, name, onlyNode string) error {
	if picture.PV(name) != nil {
		return fmt.Errorf("%s is a PV, and prune deletes only volumes that have none: delete its claim instead", name)
	}
	if _, err := volume.ParseID(name); err != nil && !provisionedName.MatchString(name) {
		return noSuchVolume(name)
	}
	for _, node := range picture.Nodes {
		if node.Driver == nil || onlyNode != "" && node != picture.Node(onlyNode) {
			continue
		}
		if node.Report == nil {
			return fmt.Errorf("volume %s was not found, but could be on %s (%w): try again when that node answers", name, node.Name, node.Silence)
		}
		if slices.ContainsFunc(node.Pools(), func(pool report.Pool) bool { return !pool.Present && pool.ID != "" }) {
			return fmt.Errorf("volume %s was not found, but could be in a pool that %s cannot read: see `%s`", name, node.Name, shell.Berth("status"))
		}
	}
	return nil
}

func noSuchVolume(name string) error {
	return fmt.Errorf("no volume is called %q: give an ID from `%s`", name, shell.Berth("volumes", "-A", "-o", "wide"))
}

func checkNode(picture *survey.Survey, name string) error {
	if name != "" && picture.Node(name) == nil {
		return fmt.Errorf("no node is called %q: see `%s`", name, shell.Kubectl("get", "nodes"))
	}
	return nil
}

func deleteOrphan(ctx context.Context, cluster *remote.Cluster, v *survey.Volume) error {
	// The driver knows nothing of PVs, so this is the last guard against an adopt in another terminal.
	owners, err := survey.List(ctx, cluster.CoreV1().PersistentVolumes().List, metav1.ListOptions{}, func(pv *corev1.PersistentVolume) bool {
		return objects.IsBerth(pv) && pv.Spec.CSI.VolumeHandle == v.ID
	})
	if err != nil {
		return err
	}
	if len(owners) > 0 {
		return fmt.Errorf("volume %s now belongs to PV %s, and was not deleted", v.ID, owners[0].Name)
	}
	return tell(ctx, cluster, v.Node, func(after *report.Node) bool { return reported(after, v.ID) == nil }, "delete", v.ID)
}
