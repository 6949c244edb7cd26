package objects

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	scheduling "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"k8s.io/klog/v2"
)

// NodeReady reports whether the node's Ready condition is true.
func NodeReady(node *corev1.Node) bool {
	return slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
	})
}

// ObstacleKind says what keeps a pod off a node.
type ObstacleKind int

// The kinds of obstacle.
const (
	Cordoned ObstacleKind = iota
	Tainted
	Excluded
)

// Obstacle is one reason why the scheduler will not put a pod on a node.
type Obstacle struct {
	Kind ObstacleKind
	// Taint is set if Kind is Tainted.
	Taint corev1.Taint
}

// String completes a sentence that starts with the node's name.
func (o Obstacle) String() string {
	switch o.Kind {
	case Cordoned:
		return "is cordoned"
	case Tainted:
		return "has the taint " + o.Taint.ToString() + ", which the pod does not tolerate"
	default:
		return "does not match the pod's nodeSelector or node affinity"
	}
}

// Obstacles returns what keeps a pod off a node, leaving aside resources and other pods.
func Obstacles(pod *corev1.Pod, node *corev1.Node) []Obstacle {
	var found []Obstacle
	if node.Spec.Unschedulable && !tolerates(pod, corev1.Taint{Key: corev1.TaintNodeUnschedulable, Effect: corev1.TaintEffectNoSchedule}) {
		found = append(found, Obstacle{Kind: Cordoned})
	}
	for _, taint := range node.Spec.Taints {
		if taint.Key != corev1.TaintNodeUnschedulable && taint.Effect != corev1.TaintEffectPreferNoSchedule && !tolerates(pod, taint) {
			found = append(found, Obstacle{Kind: Tainted, Taint: taint})
		}
	}
	// The scheduler too takes a selector that does not parse as matching nothing.
	if matches, _ := nodeaffinity.GetRequiredNodeAffinity(pod).Match(node); !matches {
		found = append(found, Obstacle{Kind: Excluded})
	}
	return found
}

func tolerates(pod *corev1.Pod, taint corev1.Taint) bool {
	const comparisonOperators = true
	return scheduling.TolerationsTolerateTaint(klog.Background(), pod.Spec.Tolerations, &taint, comparisonOperators)
}
