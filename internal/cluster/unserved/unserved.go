// Package unserved tells a claim why no node can serve its class. With no capacity anywhere
// CreateVolume is never called, and the scheduler says only "not enough free storage".
package unserved

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/klog/v2"

	"github.com/berth-csi/berth/internal/cluster/drivers"
	"github.com/berth-csi/berth/internal/cluster/mirror"
	"github.com/berth-csi/berth/internal/cluster/notice"
	"github.com/berth-csi/berth/internal/cluster/objects"
	"github.com/berth-csi/berth/internal/cluster/reconcile"
	"github.com/berth-csi/berth/internal/volume"
)

const (
	// Pools change with no sign in the API, so a class with waiting claims is looked at this often.
	recheck = 15 * time.Second
	// Most claims have a node by now, and cost no question to any driver.
	patience   = 2 * time.Second
	nodesShown = 3
)

type explainer struct {
	cluster *mirror.Cluster
	drivers *drivers.Client
	board   *notice.Board
}

// NewLoop returns the loop that explains, class by class.
func NewLoop(cluster *mirror.Cluster, drivers *drivers.Client, board *notice.Board) *reconcile.Loop {
	loop := reconcile.New("explain a class's waiting claims", explainer{cluster, drivers, board}.explain)
	cluster.Classes.OnChange(func(class *storagev1.StorageClass) { loop.AddAfter(class.Name, patience) })
	cluster.Claims.OnChange(func(claim *corev1.PersistentVolumeClaim) {
		if claim.Spec.VolumeName == "" {
			loop.AddAfter(objects.ClassName(claim), patience)
		}
	})
	return loop
}

func (e explainer) explain(ctx context.Context, className string) (time.Duration, error) {
	waiting := slices.DeleteFunc(e.cluster.Claims.All(), func(claim *corev1.PersistentVolumeClaim) bool {
		return objects.ClassName(claim) != className || claim.Annotations[objects.SelectedNode] != "" || e.cluster.ClassToProvision(claim) == nil
	})
	storageClass := e.cluster.Classes.Get("", className)
	if len(waiting) == 0 || storageClass == nil {
		return 0, nil
	}
	// A class with a bad parameter still has capacity, so CreateVolume's own message reaches the claim.
	if class, err := volume.ParseClass(storageClass.Parameters); err == nil {
		if why := e.whyUnserved(ctx, class); why != "" {
			for _, claim := range waiting {
				e.board.Warn(claim, notice.ClassUnserved, "no node can serve class %q. %s", className, why)
			}
		}
	}
	return recheck, nil
}

// whyUnserved returns "" if some node serves the class, or may.
func (e explainer) whyUnserved(ctx context.Context, class volume.Class) string {
	var refusals []string
	pods := objects.DriverPods(e.cluster.DriverPods.All())
	for _, node := range slices.Sorted(maps.Keys(pods)) {
		if !objects.PodReady(pods[node]) {
			continue
		}
		pools, err := e.drivers.Pools(ctx, node)
		if err != nil {
			klog.ErrorS(err, "Cannot tell whether a node serves a class", "node", node)
			return ""
		}
		_, refusal := objects.Room(class, pools)
		if refusal == "" {
			return ""
		}
		refusals = append(refusals, fmt.Sprintf("%s: %s.", node, refusal))
	}
	if len(refusals) == 0 {
		return "No Berth driver is ready on any node: see `kubectl berth doctor`."
	}
	if more := len(refusals) - nodesShown; more > 0 {
		refusals = append(refusals[:nodesShown], fmt.Sprintf("`kubectl berth doctor` shows the other %d.", more))
	}
	return strings.Join(refusals, " ")
}
