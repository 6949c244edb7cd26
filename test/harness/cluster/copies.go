package cluster

import (
	"context"
	"fmt"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	snapshotclient "github.com/kubernetes-csi/external-snapshotter/client/v8/clientset/versioned/typed/volumesnapshot/v1"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
)

// SnapshotClient returns the admin's client for snapshots.
func (c *Cluster) SnapshotClient() snapshotclient.SnapshotV1Interface {
	return snapshotclient.NewForConfigOrDie(c.REST)
}

// CreateSnapshot asks for a snapshot of a claim. The chart's snapshot class is "berth".
func (ns *Namespace) CreateSnapshot(name, class, claim string) {
	ns.t.Helper()
	_, err := ns.cluster.SnapshotClient().VolumeSnapshots(ns.Name).Create(context.Background(), &snapshotv1.VolumeSnapshot{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec: snapshotv1.VolumeSnapshotSpec{
			VolumeSnapshotClassName: &class,
			Source:                  snapshotv1.VolumeSnapshotSource{PersistentVolumeClaimName: &claim},
		},
	}, metav1.CreateOptions{})
	require.NoError(ns.t, err)
}

// WaitSnapshot waits until a snapshot is ready to use, and returns its content.
func (ns *Namespace) WaitSnapshot(name string) (content *snapshotv1.VolumeSnapshotContent) {
	ns.t.Helper()
	client := ns.cluster.SnapshotClient()
	Wait(ns.t, "snapshot "+name+" to be ready", func(ctx context.Context) error {
		snapshot, err := client.VolumeSnapshots(ns.Name).Get(ctx, name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		status := ptr.Deref(snapshot.Status, snapshotv1.VolumeSnapshotStatus{})
		if !ptr.Deref(status.ReadyToUse, false) {
			return fmt.Errorf("its last error is %q", ptr.Deref(ptr.Deref(status.Error, snapshotv1.VolumeSnapshotError{}).Message, ""))
		}
		content, err = client.VolumeSnapshotContents().Get(ctx, *status.BoundVolumeSnapshotContentName, metav1.GetOptions{})
		return err
	})
	return content
}

// RestoreOf makes a claim a restore of the named snapshot.
func RestoreOf(snapshot string, claim *corev1.PersistentVolumeClaim) *corev1.PersistentVolumeClaim {
	claim.Spec.DataSource = &corev1.TypedLocalObjectReference{APIGroup: new(snapshotv1.GroupName), Kind: "VolumeSnapshot", Name: snapshot}
	return claim
}

// CloneOf makes a claim a clone of the named claim.
func CloneOf(source string, claim *corev1.PersistentVolumeClaim) *corev1.PersistentVolumeClaim {
	claim.Spec.DataSource = &corev1.TypedLocalObjectReference{Kind: "PersistentVolumeClaim", Name: source}
	return claim
}
