package repair

import (
	"context"
	"fmt"

	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-csi/berth/internal/cluster/objects"
	"github.com/berth-csi/berth/internal/cluster/remote"
	"github.com/berth-csi/berth/internal/cluster/survey"
	"github.com/berth-csi/berth/internal/report"
	"github.com/berth-csi/berth/internal/shell"
	"github.com/berth-csi/berth/internal/volume"
)

// Checkable returns the volume of a claim, or with that name or ID, if it can be checked now.
func Checkable(picture *survey.Survey, name types.NamespacedName) (*survey.Volume, error) {
	v, err := volumeToCheck(picture, name)
	switch {
	case err != nil:
		return nil, err
	case v.Record.Backend == volume.Directory || v.Record.Block():
		return nil, fmt.Errorf("%s is a %s volume, which has no filesystem that Berth could check", name.Name, v.Record.Describe())
	case v.InUse:
		return nil, fmt.Errorf("%s is mounted on %s: stop its pod first, for example by scaling its workload to 0", name.Name, v.Node.Name)
	case v.Transit != "":
		return nil, fmt.Errorf("%s %s: try again later", name.Name, v.Transit)
	}
	return v, nil
}

func volumeToCheck(picture *survey.Survey, name types.NamespacedName) (*survey.Volume, error) {
	claim := picture.Claim(name.Namespace, name.Name)
	if claim == nil {
		v, err := picture.Find(name.Name, "")
		if v == nil && err == nil {
			err = fmt.Errorf("namespace %s has no claim %q: see `%s`", name.Namespace, name.Name, shell.Berth("volumes", "-A"))
		}
		return v, err
	}
	pv := picture.PV(claim.Spec.VolumeName)
	if pv != nil && !objects.IsBerth(pv) {
		return nil, fmt.Errorf("the volume of claim %s is not Berth's: use its own driver's tools", name)
	}
	if v := picture.VolumeOf(pv); v != nil {
		return v, nil
	}
	return nil, fmt.Errorf("claim %s has no volume that can be reached: see `%s`", name, shell.Berth("doctor", "-n", name.Namespace, "pvc/"+name.Name))
}

// Check checks a volume's filesystem and changes nothing.
func Check(ctx context.Context, cluster *remote.Cluster, v *survey.Volume) (*report.Check, error) {
	return remote.Ask[report.Check](ctx, cluster, v.Node.Driver, "fsck", v.ID)
}

// Mend plans to repair a volume's filesystem. The step passes its outcome to done.
func Mend(cluster *remote.Cluster, v *survey.Volume, done func(*report.Check) error) *Plan {
	plan := &Plan{}
	plan.Add(func(ctx context.Context) error {
		outcome, err := remote.Ask[report.Check](ctx, cluster, v.Node.Driver, "fsck", "--repair", v.ID)
		if err != nil {
			return err
		}
		return done(outcome)
	}, "Repair the filesystem of volume %s", v.Describe())
	plan.Note("A repair discards what it cannot mend. Snapshot the claim or copy its image first if the data matters.")
	return plan
}
