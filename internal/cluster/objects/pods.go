package objects

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/component-helpers/storage/ephemeral"
)

// PodReady reports whether the pod's Ready condition is true.
func PodReady(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}

// PodFinished reports whether the pod will never run again.
func PodFinished(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}

// ClaimNames returns the claims that a pod uses, each once, those of its ephemeral volumes included.
func ClaimNames(pod *corev1.Pod) []string {
	var names []string
	for _, source := range pod.Spec.Volumes {
		switch {
		case source.PersistentVolumeClaim != nil:
			names = append(names, source.PersistentVolumeClaim.ClaimName)
		case source.Ephemeral != nil:
			names = append(names, ephemeral.VolumeClaimName(pod, &source))
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}
