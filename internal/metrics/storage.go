package metrics

import (
	"cmp"
	"context"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/berth-csi/berth/internal/manager"
	"github.com/berth-csi/berth/internal/report"
)

func poolGauge(name, help string) *prometheus.Desc {
	return prometheus.NewDesc("berth_pool_"+name, help, []string{"pool"}, nil)
}

var (
	poolHealthy   = poolGauge("healthy", "1 if the pool is present and has no problem.")
	volumeHealthy = prometheus.NewDesc("berth_volume_healthy", "1 if the volume has no problem.", []string{"pool", "volume"}, nil)

	// A missing pool has none of these, since 0 would be untrue.
	poolFigures = map[*prometheus.Desc]func(report.Pool) int64{
		poolGauge("size_bytes", "The size of the pool's filesystem."):                 func(p report.Pool) int64 { return p.Size },
		poolGauge("used_bytes", "What is used of the pool's filesystem."):             func(p report.Pool) int64 { return p.Used },
		poolGauge("available_bytes", "The largest volume that the pool would admit."): func(p report.Pool) int64 { return p.Available },
		poolGauge("promised_bytes", "Space that is spoken for and not yet written."):  func(p report.Pool) int64 { return p.Promised },
		poolGauge("provisioned_bytes", "The sum of the volumes' sizes."):              func(p report.Pool) int64 { return p.Provisioned },
		poolGauge("headroom_bytes", "Space that the pool leaves free."):               func(p report.Pool) int64 { return p.Headroom },
		poolGauge("volumes", "The number of volumes."):                                func(p report.Pool) int64 { return int64(p.Volumes) },
		poolGauge("snapshots", "The number of snapshots."):                            func(p report.Pool) int64 { return int64(p.Snapshots) },
		poolGauge("trash_items", "Deleted items whose space is still to come back."):  func(p report.Pool) int64 { return int64(p.Trash) },
	}
)

// storage reads the pools and volumes when it is scraped, and costs nothing in between.
type storage struct{ volumes *manager.Manager }

// Describe names nothing, which tells the registry that the set of series changes.
func (storage) Describe(chan<- *prometheus.Desc) {}

func (s storage) Collect(out chan<- prometheus.Metric) {
	ctx := context.Background()
	for _, pool := range s.volumes.Pools(ctx) {
		out <- healthy(poolHealthy, len(pool.Problems), pool.Name)
		for desc, figure := range poolFigures {
			if pool.Present {
				out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, float64(figure(pool)), pool.Name)
			}
		}
	}
	for _, v := range s.volumes.ReportVolumes(ctx, false) {
		out <- healthy(volumeHealthy, len(v.Problems), v.Pool, cmp.Or(v.Record.Name, v.ID))
	}
}

func healthy(desc *prometheus.Desc, problems int, labels ...string) prometheus.Metric {
	return prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, float64(1-min(problems, 1)), labels...)
}
