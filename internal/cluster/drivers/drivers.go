// Package drivers asks the nodes' drivers about their pools, over their read-only HTTP endpoints.
package drivers

import (
	"context"
	"encoding/json"
	"io"
	"net"
	"net/http"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-csi/berth/internal/cluster/mirror"
	"github.com/berth-csi/berth/internal/cluster/objects"
	"github.com/berth-csi/berth/internal/report"
	"github.com/berth-csi/berth/internal/volume"
)

const (
	timeout        = 5 * time.Second
	maxAnswerBytes = 1 << 20
)

// Client reaches a driver by its node's name. One that does not answer gives volume.ErrUnavailable.
type Client struct {
	cluster *mirror.Cluster
	http    *http.Client
}

// New returns a Client for the cluster's driver pods.
func New(cluster *mirror.Cluster) *Client {
	return &Client{cluster: cluster, http: &http.Client{
		Timeout: timeout,
		// Unlike the default transport, this one sends no pod's address to an HTTP_PROXY.
		Transport:     &http.Transport{IdleConnTimeout: time.Minute},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
}

// Pools returns the state of a node's pools.
func (c *Client) Pools(ctx context.Context, node string) ([]report.Pool, error) {
	return get[[]report.Pool](ctx, c, node, report.PoolsPath)
}

// Placement returns a volume's pool and present size, or volume.ErrNotFound.
func (c *Client) Placement(ctx context.Context, node string, id volume.ID) (report.Placement, error) {
	return get[report.Placement](ctx, c, node, report.PlacementPath+id.String())
}

func get[T []report.Pool | report.Placement](ctx context.Context, c *Client, node, path string) (answer T, err error) {
	address := addressOf(c.cluster.DriverOn(node))
	if address == "" {
		return answer, volume.Errorf(volume.ErrUnavailable, "no Berth driver is ready on %s: see `kubectl berth doctor`", node)
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+address+path, nil)
	if err != nil {
		return answer, err
	}
	response, err := c.http.Do(request)
	if err != nil {
		return answer, volume.Errorf(volume.ErrUnavailable, "the driver on %s does not answer (%v): check that berth-controller may reach its pod", node, err)
	}
	defer response.Body.Close()
	switch response.StatusCode {
	case http.StatusOK:
		err = json.NewDecoder(io.LimitReader(response.Body, maxAnswerBytes)).Decode(&answer)
		return answer, err
	case http.StatusNotFound:
		return answer, volume.Errorf(volume.ErrNotFound, "the volume is in no pool that is present on %s: see `kubectl berth doctor`", node)
	default:
		return answer, volume.Errorf(volume.ErrUnavailable, "the driver on %s answers %s: see its log", node, response.Status)
	}
}

func addressOf(pod *corev1.Pod) string {
	if pod == nil || !objects.PodReady(pod) {
		return ""
	}
	for _, container := range pod.Spec.Containers {
		for _, port := range container.Ports {
			if container.Name == objects.DriverContainer && port.Name == objects.DriverPort {
				return net.JoinHostPort(pod.Status.PodIP, strconv.Itoa(int(port.ContainerPort)))
			}
		}
	}
	return ""
}
