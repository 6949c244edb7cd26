// Package contents hands each pre-provisioned VolumeSnapshotContent to the node that has its snapshot.
// A node's csi-snapshotter sees only contents with its label, which snapshot-controller puts only on
// those that it makes itself.
package contents

import (
	"context"
	"encoding/json"
	"time"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	snapshotclient "github.com/kubernetes-csi/external-snapshotter/client/v8/clientset/versioned/typed/volumesnapshot/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-csi/berth/internal/cluster/mirror"
	"github.com/berth-csi/berth/internal/cluster/notice"
	"github.com/berth-csi/berth/internal/cluster/objects"
	"github.com/berth-csi/berth/internal/cluster/reconcile"
	"github.com/berth-csi/berth/internal/volume"
)

type labeller struct {
	cluster *mirror.Cluster
	client  snapshotclient.VolumeSnapshotContentInterface
	board   *notice.Board
}

// NewLoop returns the loop that labels contents.
func NewLoop(cluster *mirror.Cluster, client snapshotclient.VolumeSnapshotContentInterface, board *notice.Board) *reconcile.Loop {
	loop := reconcile.New("label a snapshot's content", labeller{cluster, client, board}.label)
	cluster.Contents.OnChange(func(content *snapshotv1.VolumeSnapshotContent) { loop.Add(content.Name) })
	return loop
}

func (l labeller) label(ctx context.Context, name string) (time.Duration, error) {
	content := l.cluster.Contents.Get("", name)
	if content == nil || content.Spec.Driver != volume.DriverName || content.Spec.Source.SnapshotHandle == nil {
		return 0, nil
	}
	node := content.Labels[objects.ContentNodeLabel]
	id, err := volume.ParseSnapshotID(*content.Spec.Source.SnapshotHandle)
	switch {
	case err != nil:
		l.board.Warn(content, notice.BadHandle, "%v", err)
		return 0, nil
	case node != "":
		return 0, nil
	case l.cluster.NodeAt(id.Node) == nil:
		l.board.Warn(content, notice.SourceNodeGone, "the snapshot was taken on %s, which is not in the cluster: "+
			"if its disk is now in another node, set the label %s to that node's name", id.Node, objects.ContentNodeLabel)
	}
	patch, err := json.Marshal(metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{objects.ContentNodeLabel: id.Node}}})
	if err != nil {
		return 0, err
	}
	_, err = l.client.Patch(ctx, name, types.MergePatchType, patch, metav1.PatchOptions{})
	return 0, err
}
