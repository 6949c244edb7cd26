package survey

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-csi/berth/internal/cluster/objects"
	"github.com/berth-csi/berth/internal/cluster/remote"
	"github.com/berth-csi/berth/internal/report"
	"github.com/berth-csi/berth/internal/volume"
)

const nodesAtOnce = 64

// Node is a node, and what its driver says.
type Node struct {
	*corev1.Node
	// Driver is nil if the node has no driver's pod.
	Driver *corev1.Pod
	// Report is nil if the driver did not answer, and Silence then says why.
	Report  *report.Node
	Silence error
}

// Nodes lists the nodes by name and asks their drivers, giving each the timeout to answer.
func Nodes(ctx context.Context, cluster *remote.Cluster, timeout time.Duration) ([]*Node, error) {
	listed, err := List[*corev1.Node](ctx, cluster.CoreV1().Nodes().List, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	pods, err := List(ctx, cluster.CoreV1().Pods("").List, metav1.ListOptions{LabelSelector: objects.DriverSelector}, remote.IsDriver)
	if err != nil {
		return nil, err
	}
	drivers := objects.DriverPods(pods)
	nodes := make([]*Node, len(listed))
	for i, node := range listed {
		nodes[i] = &Node{Node: node, Driver: drivers[node.Name]}
	}
	askAll(ctx, cluster, nodes, timeout)
	return nodes, nil
}

func askAll(ctx context.Context, cluster *remote.Cluster, nodes []*Node, timeout time.Duration) {
	var group errgroup.Group
	group.SetLimit(nodesAtOnce)
	for _, node := range nodes {
		group.Go(func() error {
			node.Report, node.Silence = node.ask(ctx, cluster, timeout)
			return nil
		})
	}
	_ = group.Wait() // Each node keeps its own error.
}

func (n *Node) ask(ctx context.Context, cluster *remote.Cluster, timeout time.Duration) (*report.Node, error) {
	switch {
	case n.Driver == nil:
		return nil, errors.New("no driver runs on the node")
	case n.outOfTouch():
		return nil, errors.New("the node has stopped reporting to the cluster")
	case !n.DriverRunning():
		return nil, fmt.Errorf("the driver in pod %s is not running", n.Driver.Name)
	}
	deadline := time.Now().Add(timeout)
	ctx, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	answer, err := remote.Ask[report.Node](ctx, cluster, n.Driver, "report")
	if err != nil && !time.Now().Before(deadline) {
		return nil, fmt.Errorf("no answer in %s", timeout)
	}
	return answer, err
}

func (n *Node) outOfTouch() bool {
	return slices.ContainsFunc(n.Status.Conditions, func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeReady && c.Status == corev1.ConditionUnknown
	})
}

// Ready reports whether the node's Ready condition is true.
func (n *Node) Ready() bool { return objects.NodeReady(n.Node) }

// DriverRunning reports whether kubelet last saw the driver's container running.
func (n *Node) DriverRunning() bool {
	return n.Driver != nil && slices.ContainsFunc(n.Driver.Status.ContainerStatuses, func(s corev1.ContainerStatus) bool {
		return s.Name == objects.DriverContainer && s.State.Running != nil
	})
}

// Pools returns the node's pools, or none if its driver did not answer.
func (n *Node) Pools() []report.Pool {
	if n.Report == nil {
		return nil
	}
	return n.Report.Pools
}

// Pool returns the pool that has the given name.
func (n *Node) Pool(name string) (report.Pool, bool) {
	return n.findPool(func(pool report.Pool) bool { return pool.Name == name })
}

// PoolOf returns the pool that holds a Berth PV's volume, or that held it before going missing.
func (n *Node) PoolOf(pv *corev1.PersistentVolume) (report.Pool, bool) {
	id, err := volume.ParseID(pv.Spec.CSI.VolumeHandle)
	return n.findPool(func(pool report.Pool) bool { return err == nil && pool.ID == id.Pool })
}

func (n *Node) findPool(wanted func(report.Pool) bool) (report.Pool, bool) {
	if i := slices.IndexFunc(n.Pools(), wanted); i >= 0 {
		return n.Pools()[i], true
	}
	return report.Pool{}, false
}

// Missing reports whether a pool's disk is absent, as opposed to there and unusable.
func Missing(pool report.Pool) bool {
	return slices.ContainsFunc(pool.Problems, func(p volume.Problem) bool { return p.Reason == volume.PoolMissing })
}

// PoolName returns the name that a Berth PV's pool had when the PV was made. A PV that was written
// by hand may not say, and then the pool's ID stands in.
func PoolName(pv *corev1.PersistentVolume) string {
	id, _ := volume.ParseID(pv.Spec.CSI.VolumeHandle)
	return cmp.Or(pv.Spec.CSI.VolumeAttributes["pool"], string(id.Pool))
}
