package doctor

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/berth-csi/berth/internal/cluster/objects"
	"github.com/berth-csi/berth/internal/cluster/survey"
	"github.com/berth-csi/berth/internal/shell"
)

const (
	distributedFlag = "--enable-distributed-snapshotting"
	whyDistributed  = "Each node's csi-snapshotter sees only the snapshots that are labelled for it, so Berth's never become ready."
	nodeRights      = "and let its service account get, list and watch nodes"
)

// checkSnapshotController goes by the flag where it can see it. A managed cluster shows only the effect.
func (e *exam) checkSnapshotController() {
	if !slices.ContainsFunc(e.Nodes, takesSnapshots) {
		return
	}
	stuck := filter(e.contents, func(content *unstructured.Unstructured) bool {
		return field(content, "spec", "source", "volumeHandle") != "" && content.GetLabels()[objects.ContentNodeLabel] == ""
	})
	if finding := e.flagFinding(); finding != nil {
		for _, content := range stuck {
			finding.Affects = append(finding.Affects, snapshotOf(content))
		}
		e.add(*finding)
		return
	}
	for _, content := range stuck {
		fix := Fix{Advice: "Give snapshot-controller that flag, " + nodeRights + ". Then take the snapshot again."}
		if source, _ := e.Find(field(content, "spec", "source", "volumeHandle"), ""); source != nil {
			fix.Advice = "Give snapshot-controller that flag, " + nodeRights + ". Then have this snapshot taken, as of now:"
			fix.Command = shell.Kubectl("label", "volumesnapshotcontent", content.GetName(), objects.ContentNodeLabel+"="+source.Node.Name)
		}
		e.add(Finding{
			Code: SnapshotsNotDistributed, Object: snapshotOf(content), Fixes: []Fix{fix},
			What: "was handled by a snapshot-controller without " + distributedFlag, Why: whyDistributed,
		})
	}
}

func (e *exam) flagFinding() *Finding {
	for _, deployment := range e.deployments {
		for i, container := range deployment.Spec.Template.Spec.Containers {
			if !strings.Contains(container.Image, "snapshot-controller") || distributed(container) {
				continue
			}
			patch := fmt.Sprintf(`[{"op":"add","path":"/spec/template/spec/containers/%d/args/-","value":%q}]`, i, distributedFlag)
			if len(container.Args) == 0 {
				patch = fmt.Sprintf(`[{"op":"add","path":"/spec/template/spec/containers/%d/args","value":[%q]}]`, i, distributedFlag)
			}
			return &Finding{
				Code: SnapshotsNotDistributed, Object: RefTo(Deployment, deployment),
				What: "runs snapshot-controller without " + distributedFlag, Why: whyDistributed,
				Fixes: []Fix{{
					Advice:  "Add the flag, " + nodeRights + ":",
					Command: shell.Kubectl("patch", "deployment", "-n", deployment.Namespace, deployment.Name, "--type=json", "-p", patch),
				}},
			}
		}
	}
	return nil
}

func snapshotOf(content *unstructured.Unstructured) Ref {
	ref := func(name string) string { return field(content, "spec", "volumeSnapshotRef", name) }
	return Ref{Kind: Snapshot, Namespace: ref("namespace"), Name: ref("name")}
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
