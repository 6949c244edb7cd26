package doctor

import (
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/berth-csi/berth/internal/cluster/objects"
	"github.com/berth-csi/berth/internal/cluster/survey"
	"github.com/berth-csi/berth/internal/shell"
	"github.com/berth-csi/berth/internal/volume"
)

func (e *exam) checkResizes() {
	controllerUp := slices.ContainsFunc(e.deployments, func(d *appsv1.Deployment) bool {
		return d.Labels["app.kubernetes.io/name"] == "berth" && d.Status.ReadyReplicas > 0
	})
	for _, claim := range e.Claims {
		has, wants := claim.Status.Capacity.Storage().Value(), objects.RequestedSize(claim)
		pv := e.PV(claim.Spec.VolumeName)
		if pv == nil || claim.Status.Phase != corev1.ClaimBound || wants <= has {
			continue
		}
		why, fixes := e.growthObstacle(claim, e.VolumeOf(pv))
		if why == "" && objects.IsBerth(pv) && !controllerUp && pv.Spec.Capacity.Storage().Value() < wants {
			why = "berth-controller, which approves each growth, is not running."
			fixes = []Fix{{Advice: "See why:", Command: shell.Kubectl("describe", "deployment", "-A", "-l", "app.kubernetes.io/name=berth")}}
		}
		if message := resizeError(claim); why == "" && message != "" {
			why, fixes = sentence(message), []Fix{{Advice: "See to that, or lower the request to anything above " + volume.FormatSize(has) + "."}}
		}
		if why != "" {
			e.add(Finding{
				Code: ResizeStuck, Object: RefTo(Claim, claim), Why: why, Fixes: fixes,
				What: fmt.Sprintf("has not grown from %s to %s", volume.FormatSize(has), volume.FormatSize(wants)),
			})
		}
	}
}

func (e *exam) growthObstacle(claim *corev1.PersistentVolumeClaim, v *survey.Volume) (why string, fixes []Fix) {
	if v == nil || v.Busy {
		return "", nil
	}
	pool, _ := v.Node.Pool(v.Pool)
	switch needed := objects.RequestedSize(claim) - v.Record.Size; {
	case needed > pool.Available:
		if mostOf(pool.Available) >= volume.MiB {
			fixes = append(fixes, resizeClaim("Lower the request to this, or less:", claim, v.Record.Size+mostOf(pool.Available)))
		}
		return fmt.Sprintf("That needs %s more, and pool %q on %s has %s. The volume still works at its old size.",
			volume.FormatSize(needed), v.Pool, v.Node.Name, volume.FormatSize(pool.Available)), append(fixes, freeSpace(), e.relocate(claim, nil))
	case v.Record.Growth != "" && v.InUse:
		return "The space is reserved, but the node's kernel refused to grow the filesystem while it is mounted.",
			[]Fix{e.restartPods("Restart its pod. The filesystem grows when it is next mounted, so if a new pod comes too soon, scale to 0 and back", claim)}
	}
	return "", nil
}

func resizeError(claim *corev1.PersistentVolumeClaim) string {
	for _, condition := range claim.Status.Conditions {
		if condition.Type == corev1.PersistentVolumeClaimControllerResizeError || condition.Type == corev1.PersistentVolumeClaimNodeResizeError {
			return condition.Message
		}
	}
	return ""
}
