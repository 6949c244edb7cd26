package doctor

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-csi/berth/internal/cluster/objects"
	"github.com/berth-csi/berth/internal/cluster/survey"
	"github.com/berth-csi/berth/internal/shell"
)

func (e *exam) checkPods() {
	for _, pod := range filter(e.Pods, live) {
		for _, finding := range append(e.missingClaims(pod), e.placementFindings(pod)...) {
			finding.Object = RefTo(Pod, pod)
			e.add(finding)
		}
	}
}

func (e *exam) missingClaims(pod *corev1.Pod) []Finding {
	var findings []Finding
	for _, source := range pod.Spec.Volumes {
		named := source.PersistentVolumeClaim
		if named == nil || pod.Spec.NodeName != "" || e.Claim(pod.Namespace, named.ClaimName) != nil {
			continue
		}
		fixes := []Fix{{Advice: "Create the claim in namespace " + pod.Namespace + ". If the pod is a StatefulSet's, deleting the pod does that."}}
		neighbours := filter(e.Claims, func(claim *corev1.PersistentVolumeClaim) bool { return claim.Namespace == pod.Namespace })
		unused := filter(neighbours, func(claim *corev1.PersistentVolumeClaim) bool { return len(e.Users(claim)) == 0 })
		if near, ok := nearest(named.ClaimName, namesOf(unused)); ok {
			fixes = append(fixes, Fix{Advice: "If the name is a slip, correct it in the pod's spec:", YAML: under("claimName", near)})
		}
		findings = append(findings, Finding{
			Code: ClaimMissing, What: fmt.Sprintf("uses claim %s, which does not exist", named.ClaimName),
			Why: "A pod is not scheduled until all its claims exist.", Fixes: fixes,
		})
	}
	return findings
}

// anchors returns the claims that limit where a pod can run, and the nodes that they all allow.
func (e *exam) anchors(pod *corev1.Pod) (claims []*corev1.PersistentVolumeClaim, nodes []*survey.Node) {
	nodes = e.Nodes
	for _, claim := range e.ClaimsOf(pod) {
		pv := e.PV(claim.Spec.VolumeName)
		if !pinned(pv) {
			continue
		}
		if allowed := e.nodesOf(pv); claims == nil {
			nodes = allowed
		} else {
			nodes = filter(nodes, func(node *survey.Node) bool { return slices.Contains(allowed, node) })
		}
		claims = append(claims, claim)
	}
	return claims, nodes
}

func (e *exam) placementFindings(pod *corev1.Pod) []Finding {
	claims, nodes := e.anchors(pod)
	// A running pod matters only if a successor will need its volumes.
	outlivesPod := func(claim *corev1.PersistentVolumeClaim) bool { return !metav1.IsControlledBy(claim, pod) }
	if len(claims) == 0 || pod.Spec.NodeName != "" && (metav1.GetControllerOf(pod) == nil || !slices.ContainsFunc(claims, outlivesPod)) {
		return nil
	}
	if len(nodes) == 0 {
		return e.volumesApart(pod, claims)
	}
	nodes = filter(nodes, (*survey.Node).Ready)
	if len(nodes) == 0 || slices.ContainsFunc(nodes, func(node *survey.Node) bool { return len(objects.Obstacles(pod, node.Node)) == 0 }) {
		return nil
	}
	var findings []Finding
	for _, obstacle := range objects.Obstacles(pod, nodes[0].Node) {
		finding := obstacleFinding(pod, nodes[0], obstacle)
		finding.Affects = ClaimRefs(claims...)
		finding.What = "cannot be scheduled"
		if pod.Spec.NodeName != "" {
			finding.What = "could not be scheduled again if it were deleted"
		}
		finding.Why = fmt.Sprintf("Claim %s holds it to %s, which %s.", listNames(claims), nodes[0].Name, obstacle)
		finding.Fixes = append(finding.Fixes, e.relocate(claims[0], nil))
		findings = append(findings, finding)
	}
	return findings
}

func obstacleFinding(pod *corev1.Pod, node *survey.Node, obstacle objects.Obstacle) Finding {
	switch taint := obstacle.Taint; obstacle.Kind {
	case objects.Cordoned:
		return Finding{Code: NodeCordoned, Fixes: []Fix{{Advice: "When the work on the node is done:", Command: shell.Kubectl("uncordon", node.Name)}}}
	case objects.Tainted:
		toleration := corev1.Toleration{Key: taint.Key, Operator: corev1.TolerationOpExists, Effect: taint.Effect}
		return Finding{Code: NodeTainted, Fixes: []Fix{
			{Advice: "Add this to the pod's spec, or to its template:", YAML: under("tolerations", []corev1.Toleration{toleration})},
			{Advice: "Remove the taint:", Command: shell.Kubectl("taint", "node", node.Name, taint.Key+":"+string(taint.Effect)+"-")},
		}}
	default:
		fixes := []Fix{{Advice: "Change the pod's nodeSelector or node affinity so that it allows " + node.Name + "."}}
		var lacking []string
		for key, value := range pod.Spec.NodeSelector {
			if _, labelled := node.Labels[key]; !labelled {
				lacking = append(lacking, key+"="+value)
			}
		}
		if slices.Sort(lacking); len(lacking) > 0 {
			fixes = append(fixes, Fix{Advice: "Label the node:", Command: shell.Kubectl(append([]string{"label", "node", node.Name}, lacking...)...)})
		}
		return Finding{Code: NodeExcluded, Fixes: fixes}
	}
}

func (e *exam) volumesApart(pod *corev1.Pod, claims []*corev1.PersistentVolumeClaim) []Finding {
	var places []string
	for _, claim := range claims {
		nodes := e.nodesOf(e.PV(claim.Spec.VolumeName))
		if len(nodes) == 0 {
			return nil // The finding is the node's.
		}
		places = append(places, fmt.Sprintf("claim %s is on %s", claim.Name, listNames(nodes)))
	}
	smallest := slices.MinFunc(claims, func(a, b *corev1.PersistentVolumeClaim) int {
		return a.Status.Capacity.Storage().Cmp(*b.Status.Capacity.Storage())
	})
	own := e.nodesOf(e.PV(smallest.Spec.VolumeName))[0]
	var other *survey.Node
	for _, claim := range claims {
		if nodes := e.nodesOf(e.PV(claim.Spec.VolumeName)); !slices.Contains(nodes, own) {
			other = nodes[0]
		}
	}
	return []Finding{{
		Code: VolumesApart, What: "has volumes on different nodes", Affects: ClaimRefs(claims...),
		Why: "It can run only where all its volumes are, but " + Listed(places, " and ") + ".",
		Fixes: []Fix{
			e.relocate(smallest, other),
			deleteClaim(fmt.Sprintf("If the data of claim %s can go, delete it and create it again. It will follow pod %s:", smallest.Name, pod.Name), smallest),
		},
	}}
}
