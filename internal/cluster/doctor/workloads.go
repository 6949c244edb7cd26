package doctor

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-csi/berth/internal/cluster/objects"
	"github.com/berth-csi/berth/internal/cluster/survey"
)

// workload is a StatefulSet or a Deployment.
type workload struct {
	Ref
	replicas int32
	selector *metav1.LabelSelector
	// volumes leaves out those that a claim template of the same name replaces.
	volumes []corev1.Volume
}

func (e *exam) checkWorkloads() {
	replicas := groupBy(filter(e.Pods, live), workloadOf)
	for _, w := range e.workloads() {
		if w.replicas > 1 && !e.checkSharing(w) {
			e.checkSpread(w, replicas[w.Ref])
		}
	}
}

func (e *exam) workloads() []workload {
	var all []workload
	for _, set := range e.statefulSets {
		own := func(source corev1.Volume) bool {
			return !slices.ContainsFunc(set.Spec.VolumeClaimTemplates, func(t corev1.PersistentVolumeClaim) bool { return t.Name == source.Name })
		}
		all = append(all, workload{RefTo(StatefulSet, set), *set.Spec.Replicas, set.Spec.Selector, filter(set.Spec.Template.Spec.Volumes, own)})
	}
	for _, deployment := range e.deployments {
		all = append(all, workload{RefTo(Deployment, deployment), *deployment.Spec.Replicas, deployment.Spec.Selector, deployment.Spec.Template.Spec.Volumes})
	}
	return all
}

func workloadOf(pod *corev1.Pod) Ref {
	switch owner := metav1.GetControllerOf(pod); {
	case owner == nil:
	case owner.Kind == "StatefulSet":
		return Ref{Kind: StatefulSet, Namespace: pod.Namespace, Name: owner.Name}
	case owner.Kind == "ReplicaSet":
		name := strings.TrimSuffix(owner.Name, "-"+pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey])
		return Ref{Kind: Deployment, Namespace: pod.Namespace, Name: name}
	}
	return Ref{}
}

func (e *exam) checkSharing(w workload) (found bool) {
	for _, source := range w.volumes {
		if source.PersistentVolumeClaim == nil || source.PersistentVolumeClaim.ReadOnly {
			continue
		}
		claim := e.Claim(w.Namespace, source.PersistentVolumeClaim.ClaimName)
		if claim == nil || shareable(claim.Spec.AccessModes) {
			continue
		}
		found = true
		e.add(Finding{
			Code: SharedClaim, Object: w.Ref, Affects: ClaimRefs(claim),
			What:  fmt.Sprintf("gives all its %d replicas the one %s claim %s", w.replicas, claim.Spec.AccessModes[0], claim.Name),
			Why:   "They can run only on one node, where they write over each other's files or wait for each other's locks.",
			Fixes: []Fix{ownClaims(w.Kind, source.Name, claim)},
		})
	}
	return found
}

func ownClaims(kind Kind, name string, shared *corev1.PersistentVolumeClaim) Fix {
	template := corev1.PersistentVolumeClaimTemplate{Spec: corev1.PersistentVolumeClaimSpec{
		AccessModes: shared.Spec.AccessModes, Resources: shared.Spec.Resources, StorageClassName: new(cmp.Or(objects.ClassName(shared), "berth")),
	}}
	if mode := shared.Spec.VolumeMode; mode != nil && *mode == corev1.PersistentVolumeBlock {
		template.Spec.VolumeMode = mode
	}
	if kind == StatefulSet {
		template.Name = name
		return Fix{
			Advice: fmt.Sprintf("Give each replica its own, empty claim. Take volume %s out of the pod template, add this to the StatefulSet's spec, "+
				"and create it again, since this cannot be edited:", name),
			YAML: under("volumeClaimTemplates", []corev1.PersistentVolumeClaimTemplate{template}),
		}
	}
	own := corev1.Volume{Name: name, VolumeSource: corev1.VolumeSource{Ephemeral: &corev1.EphemeralVolumeSource{VolumeClaimTemplate: &template}}}
	return Fix{
		Advice: "Give each replica its own, empty volume, which lasts as long as its pod (for longer, use a StatefulSet). In the pod template:",
		YAML:   strings.Replace(under("volumes", []corev1.Volume{own}), "      metadata: {}\n", "", 1),
	}
}

func (e *exam) checkSpread(w workload, pods []*corev1.Pod) {
	var home *survey.Node
	var claims []*corev1.PersistentVolumeClaim
	for _, pod := range pods {
		anchors, nodes := e.anchors(pod)
		anchors = filter(anchors, func(claim *corev1.PersistentVolumeClaim) bool {
			// No constraint could spread replicas that share a claim.
			return nodeLocal(e.PV(claim.Spec.VolumeName)) && len(e.livePods(claim)) == 1
		})
		if len(anchors) == 0 || len(nodes) != 1 || home != nil && nodes[0] != home {
			return
		}
		home, claims = nodes[0], append(claims, anchors...)
	}
	if len(pods) < int(w.replicas) {
		return
	}
	other := e.otherHome(pods[0], home)
	if other == nil {
		return
	}
	constraint := corev1.TopologySpreadConstraint{
		MaxSkew: 1, TopologyKey: corev1.LabelHostname, WhenUnsatisfiable: corev1.DoNotSchedule, LabelSelector: w.selector,
		NodeTaintsPolicy: new(corev1.NodeInclusionPolicyHonor),
	}
	fixes := []Fix{{
		Advice: "Spread new volumes with this in the pod template. Those that exist stay where they are:",
		YAML:   under("topologySpreadConstraints", []corev1.TopologySpreadConstraint{constraint}),
	}}
	if w.Kind == StatefulSet {
		fixes = append(fixes, e.relocate(claims[len(claims)-1], other))
	}
	e.add(Finding{
		Code: ReplicasOnOneNode, Object: w.Ref, Affects: ClaimRefs(claims...), Fixes: fixes,
		What: fmt.Sprintf("has the volumes of all its %d replicas on %s", w.replicas, home.Name),
		Why:  "If that node or its disk fails, every replica is lost at once.",
	})
}
