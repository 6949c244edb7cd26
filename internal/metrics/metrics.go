// Package metrics owns the driver's Prometheus metrics.
package metrics

import (
	"context"
	"net/http"
	"path"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"google.golang.org/grpc"
	"google.golang.org/grpc/status"

	"github.com/berth-csi/berth/internal/manager"
)

// Metrics are a node's metrics.
type Metrics struct {
	registry *prometheus.Registry
	calls    *prometheus.HistogramVec
}

// New returns the metrics of a node's pools, volumes and calls.
func New(volumes *manager.Manager) *Metrics {
	m := &Metrics{registry: prometheus.NewRegistry(), calls: prometheus.NewHistogramVec(prometheus.HistogramOpts{
		Name:    "berth_call_duration_seconds",
		Help:    "How long CSI calls took, by method and gRPC code.",
		Buckets: []float64{.001, .005, .025, .1, .5, 2.5, 10, 60, 300},
	}, []string{"method", "code"})}
	m.registry.MustRegister(m.calls, storage{volumes}, collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return m
}

// Intercept times a call.
func (m *Metrics) Intercept(ctx context.Context, req any, info *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (any, error) {
	start := time.Now()
	resp, err := handler(ctx, req)
	m.calls.WithLabelValues(path.Base(info.FullMethod), status.Code(err).String()).Observe(time.Since(start).Seconds())
	return resp, err
}

// Handler serves the metrics. Scrapes cannot pile up behind a hung disk.
func (m *Metrics) Handler() http.Handler {
	return promhttp.HandlerFor(m.registry, promhttp.HandlerOpts{MaxRequestsInFlight: 4, ErrorHandling: promhttp.ContinueOnError})
}
