package move

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-csi/berth/internal/cluster/objects"
	"github.com/berth-csi/berth/internal/cluster/remote"
	"github.com/berth-csi/berth/internal/cluster/survey"
	"github.com/berth-csi/berth/internal/report"
	"github.com/berth-csi/berth/internal/volume"
)

// stepPatience bounds a driver's step, but for the copy.
const stepPatience = 5 * time.Minute

func about(id string) report.Order { return report.Order{Route: report.Route{Volume: id}} }

func (r *run) turn() volume.Move { return volume.Move{ID: r.Move().ID, Turn: r.Move().Turn} }

func (r *run) order(ctx context.Context, node string, step report.Step, order report.Order) (report.Outcome, error) {
	ctx, cancel := context.WithTimeout(ctx, stepPatience)
	defer cancel()
	driver, err := driverOn(ctx, r.cluster, node)
	if err != nil {
		return report.Outcome{}, err
	}
	if order.Move = r.turn(); step == report.Receive {
		order.Address = driver.Status.PodIP
	}
	return r.cluster.Order(ctx, driver, step, order)
}

// driverOn looks afresh each time, since a move can outlast a driver's pod.
func driverOn(ctx context.Context, cluster *remote.Cluster, node string) (*corev1.Pod, error) {
	selector := metav1.ListOptions{LabelSelector: objects.DriverSelector, FieldSelector: "spec.nodeName=" + node}
	pods, err := survey.List(ctx, cluster.CoreV1().Pods("").List, selector, remote.IsDriver)
	driver := objects.DriverPods(pods)[node]
	if err == nil && driver == nil {
		err = fmt.Errorf("no driver runs on %s: see `kubectl berth doctor`", node)
	}
	return driver, err
}

func reportOf(ctx context.Context, cluster *remote.Cluster, node string) (*report.Node, error) {
	ctx, cancel := context.WithTimeout(ctx, stepPatience)
	defer cancel()
	driver, err := driverOn(ctx, cluster, node)
	if err != nil {
		return nil, err
	}
	return remote.Ask[report.Node](ctx, cluster, driver, "report")
}

func (r *run) down(ctx context.Context, name string) (bool, error) {
	node, err := r.cluster.CoreV1().Nodes().Get(ctx, name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return true, nil
	}
	return err == nil && !objects.NodeReady(node), err
}

// find returns nil for a volume that has lost its data, or that its node does not report, or whose node is down.
func (r *run) find(ctx context.Context, name, id string) (*report.Volume, error) {
	if down, err := r.down(ctx, name); down || err != nil {
		return nil, err
	}
	node, err := reportOf(ctx, r.cluster, name)
	if err != nil {
		return nil, fmt.Errorf("%s does not answer: %w", name, err)
	}
	if i := slices.IndexFunc(node.Volumes, func(v report.Volume) bool { return v.ID == id && !lostData(v) }); i >= 0 {
		return &node.Volumes[i], nil
	}
	return nil, nil
}
