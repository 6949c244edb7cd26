package cluster

import "cmp"

// Sizes of disks, in bytes.
const (
	Mi int64 = 1 << 20
	Gi int64 = 1 << 30
)

// Where the standard cluster mounts its pools' disks.
const (
	DefaultPool = "/var/lib/berth"
	BulkMount   = "/mnt/bulk"
	BulkPool    = BulkMount + "/berth"
)

// Config describes a cluster. The zero value is a control plane with Berth's classes and no workers.
type Config struct {
	// The first worker runs berth-controller and snapshot-controller, so tests disrupt the others.
	Workers []Worker
	// KubeletDir is /var/lib/kubelet unless set. The chart is told.
	KubeletDir string
	// Snapshots installs the snapshot CRDs and snapshot-controller, and turns the chart's snapshots on.
	Snapshots bool
	// Values is YAML for the chart.
	Values string
	// WithoutBerth loads Berth's images and leaves the installation to the caller.
	WithoutBerth bool

	APIServerArgs, ControllerManagerArgs, SchedulerArgs []string
}

// Worker describes a node. With no disk at DefaultPool, that pool is on the node's own disk.
type Worker struct {
	Name string
	// RootSize is the size of the node's own ext4 disk, 16Gi unless set.
	RootSize int64
	// Disks are mounted at their keys.
	Disks map[string]DiskSpec
}

// DiskSpec describes a scratch disk. It is sparse, so only what is written takes space on the host.
type DiskSpec struct {
	// Filesystem is ext4, xfs or btrfs.
	Filesystem string
	Size       int64
}

// Standard is the cluster that the tests share and `make cluster-up` starts. It has two pools
// and snapshots.
func Standard() Config {
	return Config{
		Workers: []Worker{
			{Name: "worker-1", Disks: map[string]DiskSpec{DefaultPool: {"xfs", 40 * Gi}, BulkMount: {"ext4", 8 * Gi}}},
			{Name: "worker-2", Disks: map[string]DiskSpec{DefaultPool: {"ext4", 20 * Gi}, BulkMount: {"xfs", 6 * Gi}}},
			{Name: "worker-3", Disks: map[string]DiskSpec{BulkMount: {"ext4", 4 * Gi}}},
		},
		Snapshots:             true,
		Values:                "pools: {bulk: {path: " + BulkPool + "}}",
		ControllerManagerArgs: []string{"--kube-api-qps=200", "--kube-api-burst=400"},
	}
}

func (c Config) kubeletDir() string {
	return cmp.Or(c.KubeletDir, "/var/lib/kubelet")
}
