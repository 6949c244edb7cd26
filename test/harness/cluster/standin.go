package cluster

import (
	"context"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-csi/berth/internal/volume"
)

// AddStandIn makes the objects that the kubelet of a roomy node with Berth would, and returns the
// driver's pod that is scheduled there. No machine is behind them, so no pod starts.
func (c *Cluster) AddStandIn(t T, name string) *corev1.Pod {
	t.Helper()
	ctx := context.Background()
	room := corev1.ResourceList{
		corev1.ResourceCPU: resource.MustParse("64"), corev1.ResourceMemory: resource.MustParse("256Gi"), corev1.ResourcePods: resource.MustParse("1M"),
	}
	_, err := c.Client.CoreV1().Nodes().Create(ctx, &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{corev1.LabelHostname: name, corev1.LabelOSStable: "linux", volume.TopologyKey: name}},
		Status:     corev1.NodeStatus{Capacity: room, Allocatable: room},
	}, metav1.CreateOptions{})
	require.NoError(t, err)
	_, err = c.Client.StorageV1().CSINodes().Create(ctx, &storagev1.CSINode{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec:       storagev1.CSINodeSpec{Drivers: []storagev1.CSINodeDriver{{Name: volume.DriverName, NodeID: name, TopologyKeys: []string{volume.TopologyKey}}}},
	}, metav1.CreateOptions{})
	require.NoError(t, err)
	return (&Node{Name: name, cluster: c}).DriverPod(t)
}
