package doctor

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-csi/berth/internal/cluster/objects"
	"github.com/berth-csi/berth/internal/cluster/remote"
	"github.com/berth-csi/berth/internal/cluster/survey"
	"github.com/berth-csi/berth/internal/shell"
	"github.com/berth-csi/berth/internal/volume"
)

func (e *exam) checkNodes() {
	held := map[*survey.Node][]*corev1.PersistentVolume{}
	stranded := map[string][]*corev1.PersistentVolume{}
	for _, pv := range filter(e.PVs, nodeLocal) {
		switch nodes := e.nodesOf(pv); {
		case e.moved(pv):
		case len(nodes) == 1:
			held[nodes[0]] = append(held[nodes[0]], pv)
		case len(nodes) == 0:
			stranded[placeOf(pv)] = append(stranded[placeOf(pv)], pv)
		}
	}
	awaited := groupBy(filter(e.Claims, pending), func(claim *corev1.PersistentVolumeClaim) string {
		return claim.Annotations[objects.SelectedNode]
	})
	for _, node := range e.Nodes {
		if finding := e.nodeFinding(node, held[node], awaited[node.Name]); finding != nil {
			finding.Object = RefTo(Node, node)
			e.add(*finding)
		}
	}
	for name, claims := range awaited {
		if name != "" && e.Node(name) == nil && stranded[name] == nil && slices.ContainsFunc(claims, e.wantsBerth) {
			stranded[name] = nil
		}
	}
	for _, place := range slices.Sorted(maps.Keys(stranded)) {
		e.add(e.nodeGone(place, stranded[place], awaited[place]))
	}
}

// placeOf names where a pinned PV says it is.
func placeOf(pv *corev1.PersistentVolume) string {
	var values []string
	for _, rule := range rulesOf(pv) {
		values = append(values, rule.Values...)
	}
	return strings.Join(values, ",")
}

func (e *exam) nodeGone(place string, pvs []*corev1.PersistentVolume, awaiting []*corev1.PersistentVolumeClaim) Finding {
	return Finding{
		Code: NodeGone, Object: Ref{Kind: Node, Name: place}, Affects: append(e.claimsBoundTo(pvs), ClaimRefs(awaiting...)...),
		What:  "is not in the cluster, and volumes are pinned to it",
		Why:   `A node-local volume can be used only on its node, so their pods stay Pending with "volume node affinity conflict".`,
		Fixes: append([]Fix{{Advice: "Join the machine again, with the same name and labels."}}, e.giveUp(place, pvs, awaiting)...),
	}
}

func (e *exam) giveUp(node string, pvs []*corev1.PersistentVolume, awaiting []*corev1.PersistentVolumeClaim) []Fix {
	var fixes []Fix
	if slices.ContainsFunc(pvs, objects.IsBerth) || slices.ContainsFunc(awaiting, e.wantsBerth) {
		fixes = append(fixes,
			Fix{Advice: "If its disk survives, mount that as a pool of another node, and run:", Command: shell.Berth("adopt")},
			Fix{Advice: "If it is gone for good, let its pods start again with empty volumes:", Command: shell.Berth("release", node)})
	}
	for _, pv := range pvs {
		if objects.IsBerth(pv) {
			continue
		}
		fix := Fix{Advice: "If it is gone for good, delete the PV, which is not Berth's:", Command: shell.Kubectl("delete", "pv", pv.Name)}
		if claim := e.BoundClaim(pv); claim != nil {
			fix = deleteClaim("If it is gone for good, delete the claim, which is not Berth's, and then its pods:", claim)
		}
		fixes = append(fixes, fix)
	}
	return fixes
}

func (e *exam) nodeFinding(node *survey.Node, pvs []*corev1.PersistentVolume, awaiting []*corev1.PersistentVolumeClaim) *Finding {
	if !node.Ready() {
		if len(pvs)+len(awaiting) == 0 && node.Driver == nil {
			return nil
		}
		return &Finding{
			Code: NodeDown, What: "is not Ready", Affects: append(e.claimsBoundTo(pvs), ClaimRefs(awaiting...)...),
			Why: "A node-local volume can be used only on its node, so its pod waits for the node to come back.",
			Fixes: append([]Fix{{Advice: "Bring the node back; its data is untouched:", Command: shell.Kubectl("describe", "node", node.Name)}},
				e.giveUp(node.Name, pvs, awaiting)...),
		}
	}
	pvs, awaiting = filter(pvs, objects.IsBerth), filter(awaiting, e.wantsBerth)
	if node.Driver == nil && len(pvs)+len(awaiting) == 0 {
		return nil
	}
	finding := e.driverFinding(node)
	if finding != nil {
		finding.Affects = append(e.claimsBoundTo(pvs), ClaimRefs(awaiting...)...)
	}
	return finding
}

func (e *exam) driverFinding(node *survey.Node) *Finding {
	driver := node.Driver
	switch {
	case driver == nil:
		return &Finding{
			Code: DriverMissing, What: "has Berth volumes and no driver",
			Why:   "Without the driver's pod no volume on the node can be created, mounted or deleted.",
			Fixes: []Fix{{Advice: "Install Berth, or make the chart's node.nodeSelector and nodeGroups take in this node."}},
		}
	case !node.DriverRunning():
		return e.driverDown(node)
	case node.Report == nil:
		return &Finding{
			Code: DriverUnreachable, What: "could not be asked about its pools and volumes", Why: sentence(node.Silence.Error()),
			Fixes: []Fix{{
				Advice:  "Check that you may run commands in the driver's pod and that it answers, or raise --node-timeout:",
				Command: shell.Kubectl("exec", "-n", driver.Namespace, driver.Name, "-c", objects.DriverContainer, "--", "berth", "--version"),
			}},
		}
	case !node.Report.Registered && !e.registered[node.Name]:
		return wrongKubeletDir(node, "The driver waits there for kubelet, which has not found it. Unless the driver has only just started, kubelet uses another directory.")
	case !e.registered[node.Name] || node.Labels[volume.TopologyKey] != volume.TopologyValue(node.Name):
		return &Finding{
			Code: DriverUnregistered, What: "does not have Berth's driver registered",
			Why: "Its CSINode does not list " + volume.DriverName + ", or it lacks the label " + volume.TopologyKey +
				". No volume can be placed or used there.",
			Fixes: []Fix{{
				Advice:  "Restart the driver, which registers again. Running pods are not disturbed:",
				Command: shell.Kubectl("delete", "pod", "-n", driver.Namespace, driver.Name),
			}},
		}
	}
	return nil
}

func (e *exam) driverDown(node *survey.Node) *Finding {
	driver := node.Driver
	why := "Its container has not started yet"
	for _, event := range e.failures[driver.UID] {
		if strings.Contains(event.Message, `volume "kubelet"`) {
			return wrongKubeletDir(node, sentence(event.Message))
		}
		why = event.Message
	}
	for _, status := range driver.Status.ContainerStatuses {
		if status.Name != objects.DriverContainer {
			continue
		}
		if waiting := status.State.Waiting; waiting != nil {
			why = cmp.Or(waiting.Message, why)
		}
		if ended := cmp.Or(status.State.Terminated, status.LastTerminationState.Terminated); ended != nil {
			why = cmp.Or(lastLine(ended.Message), fmt.Sprintf("It exited with status %d (%s)", ended.ExitCode, ended.Reason))
			if strings.Contains(why, "kubelet") {
				return wrongKubeletDir(node, sentence(why))
			}
		}
	}
	return &Finding{
		Code: DriverDown, What: "has a driver that is not running", Why: sentence(why),
		Fixes: []Fix{{
			Advice:  "Correct that in the chart's values or on the node. The pod's events say more:",
			Command: shell.Kubectl("describe", "pod", "-n", driver.Namespace, driver.Name),
		}},
	}
}

func lastLine(text string) string {
	text = strings.TrimSpace(text)
	return text[strings.LastIndexByte(text, '\n')+1:]
}

func wrongKubeletDir(node *survey.Node, why string) *Finding {
	given, usual := remote.DriverFlag(node.Driver, "kubelet-dir"), "/var/lib/kubelet"
	switch {
	case strings.Contains(node.Status.NodeInfo.KubeletVersion, "k0s"):
		usual = "/var/lib/k0s/kubelet"
	case node.Labels["microk8s.io/cluster"] != "":
		usual = "/var/snap/microk8s/common/var/lib/kubelet"
	}
	fix := Fix{Advice: "Set kubeletDir in the chart's values to the --root-dir that `ps -ww -C kubelet -o args` shows on the node."}
	if usual != given {
		fix = Fix{Advice: fix.Advice + " On this kind of node it is usually:", YAML: under("kubeletDir", usual)}
	}
	return &Finding{
		Code: WrongKubeletDir, Why: why, Fixes: []Fix{fix},
		What: fmt.Sprintf("has a driver that is not registered, and takes %s for kubelet's directory", given),
	}
}
