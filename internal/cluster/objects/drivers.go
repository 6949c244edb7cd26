// Package objects answers the questions about Kubernetes objects that berth-controller and the
// kubectl plugin both ask. It does no I/O.
package objects

import corev1 "k8s.io/api/core/v1"

// How the chart marks the driver's pods.
const (
	DriverSelector  = "app.kubernetes.io/name=berth,app.kubernetes.io/component=node"
	DriverContainer = "berth"
	DriverPort      = "http"
)

// DriverPods returns each node's driver, given pods that match DriverSelector.
// During an upgrade a node can have two, and the one that is staying wins.
func DriverPods(pods []*corev1.Pod) map[string]*corev1.Pod {
	byNode := map[string]*corev1.Pod{}
	for _, pod := range pods {
		rival := byNode[pod.Spec.NodeName]
		if pod.Spec.NodeName != "" && (rival == nil || fitness(pod) > fitness(rival)) {
			byNode[pod.Spec.NodeName] = pod
		}
	}
	return byNode
}

func fitness(pod *corev1.Pod) int {
	switch {
	case PodFinished(pod):
		return 0
	case pod.DeletionTimestamp != nil:
		return 1
	case !PodReady(pod):
		return 2
	}
	return 3
}
