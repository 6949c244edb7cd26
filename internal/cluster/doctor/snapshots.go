package doctor

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-csi/berth/internal/cluster/objects"
	"github.com/berth-csi/berth/internal/cluster/survey"
	"github.com/berth-csi/berth/internal/shell"
)

const (
	distributedFlag = "--enable-distributed-snapshotting"
	whyDistributed  = "Each node's csi-snapshotter sees only the snapshots that are labelled for it, so Berth's never become ready."
	afterwards      = "let its service account get, list and watch nodes, and take the snapshots again"
)

// checkSnapshotController goes by the flag where it can see it. A managed cluster shows only the effect.
func (e *exam) checkSnapshotController() {
	if !slices.ContainsFunc(e.Nodes, takesSnapshots) {
		return
	}
	var stuck []Ref
	for _, content := range e.contents {
		if field(content, "spec", "source", "volumeHandle") != "" && content.GetLabels()[objects.ContentNodeLabel] == "" {
			stuck = append(stuck, Ref{
				Kind: Snapshot, Namespace: field(content, "spec", "volumeSnapshotRef", "namespace"), Name: field(content, "spec", "volumeSnapshotRef", "name"),
			})
		}
	}
	for _, deployment := range e.deployments {
		for i, container := range deployment.Spec.Template.Spec.Containers {
			if !strings.Contains(container.Image, "snapshot-controller") || distributed(container) {
				continue
			}
			patch := fmt.Sprintf(`[{"op":"add","path":"/spec/template/spec/containers/%d/args/-","value":%q}]`, i, distributedFlag)
			if len(container.Args) == 0 {
				patch = fmt.Sprintf(`[{"op":"add","path":"/spec/template/spec/containers/%d/args","value":[%q]}]`, i, distributedFlag)
			}
			e.add(Finding{
				Code: SnapshotsNotDistributed, Object: RefTo(Deployment, deployment), Affects: stuck,
				What: "runs snapshot-controller without " + distributedFlag, Why: whyDistributed,
				Fixes: []Fix{{
					Advice:  "Add the flag, " + afterwards + ":",
					Command: shell.Kubectl("patch", "deployment", "-n", deployment.Namespace, deployment.Name, "--type=json", "-p", patch),
				}},
			})
			return
		}
	}
	for _, snapshot := range stuck {
		e.add(Finding{
			Code: SnapshotsNotDistributed, Object: snapshot,
			What: "was handled by a snapshot-controller without " + distributedFlag, Why: whyDistributed,
			Fixes: []Fix{{Advice: "Give snapshot-controller that flag, " + afterwards + "."}},
		})
	}
}

func takesSnapshots(node *survey.Node) bool {
	return node.Driver != nil && slices.ContainsFunc(node.Driver.Spec.Containers, func(c corev1.Container) bool { return c.Name == "csi-snapshotter" })
}

func distributed(container corev1.Container) (on bool) {
	for _, word := range slices.Concat(container.Command, container.Args) {
		name, value, hasValue := strings.Cut(word, "=")
		if strings.TrimLeft(name, "-") == strings.TrimLeft(distributedFlag, "-") {
			on, _ = strconv.ParseBool(value)
			on = on || !hasValue
		}
	}
	return on
}
