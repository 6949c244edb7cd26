package cluster

import (
	"context"

	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// KeepRunning makes a StatefulSet of one such pod, labelled app=NAME, and returns the name of its pod.
func (ns *Namespace) KeepRunning(pod *corev1.Pod) string {
	ns.t.Helper()
	labels := map[string]string{"app": pod.Name}
	_, err := ns.cluster.Client.AppsV1().StatefulSets(ns.Name).Create(context.Background(), &appsv1.StatefulSet{
		ObjectMeta: metav1.ObjectMeta{Name: pod.Name},
		Spec: appsv1.StatefulSetSpec{
			Selector: &metav1.LabelSelector{MatchLabels: labels},
			Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: labels}, Spec: pod.Spec},
		},
	}, metav1.CreateOptions{})
	require.NoError(ns.t, err)
	return pod.Name + "-0"
}
