// Package crash kills the real driver and cuts its disks' power while tenants use it, and then checks
// that all that was acknowledged is there, and that nothing else is.
package crash

import (
	"errors"
	"os/exec"
	"slices"
	"sync/atomic"
	"syscall"

	"github.com/stretchr/testify/require"

	"github.com/berth-csi/berth/internal/volume"
	"github.com/berth-csi/berth/test/harness/driver"
	"github.com/berth-csi/berth/test/harness/gate"
	"github.com/berth-csi/berth/test/harness/sandbox"
	"github.com/berth-csi/berth/test/harness/scratch"
)

// Fault is a way to crash.
type Fault string

// The faults.
const (
	// Kill is SIGKILL for the driver alone.
	Kill Fault = "kill"
	// PowerCut loses all that was not synced.
	PowerCut Fault = "power cut"
	// PowerCutAfterCommit keeps the journal, and loses the data that was not synced.
	PowerCutAfterCommit Fault = "power cut after a commit"
)

var errCrashed = errors.New("the node crashed")

// Node is a driver behind a gate, with its pool on one disk and its state on another.
type Node struct {
	*driver.Driver
	PoolDisk  *scratch.Filesystem
	StateDisk *scratch.Filesystem
	// Crashes counts the faults so far.
	Crashes map[Fault]int
	// ExtraAudit, if set, is run as part of every audit.
	ExtraAudit func()
	// Omit, if set, is asked about each of Berth's syncs, and can have it left out. A sync is named as in
	// "create: fsync pool/volumes after pool/drafts/ID".
	Omit func(sync string) bool

	t        sandbox.T
	reflink  bool
	tenants  []*Tenant
	admitted int
	watcher  atomic.Pointer[func(gate.Step)]
	syncs    syncNames
	// down is set from just before a fault until the driver is back.
	down atomic.Bool
	// powerless is down for a power cut, when pods' I/O fails too.
	powerless atomic.Bool
}

// NewNode makes the disks, and leaves the driver to be started.
func NewNode(t sandbox.T, pool scratch.Options) *Node {
	t.Helper()
	n := &Node{t: t, Crashes: map[Fault]int{}, reflink: pool.Type == scratch.XFS}
	n.PoolDisk = scratch.New(t, unforgiving(pool))
	n.StateDisk = scratch.New(t, unforgiving(scratch.Options{Type: scratch.Ext4, Size: 16 * volume.MiB}))
	n.stopWatching()
	n.Driver = driver.New(t, driver.Config{
		Pools:    map[string]string{volume.DefaultPool: n.PoolDisk.Join("pool")},
		StateDir: n.StateDisk.Join("state"),
		Launch:   n.launch,
	})
	return n
}

// unforgiving turns off the habits by which ext4 covers for a missing sync.
func unforgiving(options scratch.Options) scratch.Options {
	if options.Type == scratch.Ext4 {
		options.MountOptions = slices.Concat(options.MountOptions, []string{"noauto_da_alloc", "commit=3600"})
	}
	return options
}

// watch has each of the driver's steps wait for watcher from now on.
func (n *Node) watch(watcher func(gate.Step)) { n.watcher.Store(&watcher) }

func (n *Node) stopWatching() { n.watch(func(gate.Step) {}) }

func (n *Node) launch(cmd *exec.Cmd) error {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	n.syncs.begin(Start)
	return gate.Keeper(n.keep).Launch(cmd)
}

func (n *Node) keep(step gate.Step) gate.Verdict {
	// It would often cover for a missing sync, and nothing may rest on it.
	if step.Call == gate.StartWriting {
		return gate.Skip
	}
	(*n.watcher.Load())(step)
	if n.omits(step) {
		return gate.Skip
	}
	return gate.Proceed
}

// Crash brings the driver down, and for a power cut the disks too.
func (n *Node) Crash(fault Fault) {
	n.t.Helper()
	n.Crashes[fault]++
	n.down.Store(true)
	n.powerless.Store(fault != Kill)
	if fault == Kill {
		n.Kill()
		return
	}
	// The driver's process group holds the programs that it runs.
	require.NoError(n.t, syscall.Kill(-n.PID(), syscall.SIGKILL))
	require.Error(n.t, n.Wait())
	for _, disk := range []*scratch.Filesystem{n.PoolDisk, n.StateDisk} {
		if fault == PowerCut {
			disk.CutPower()
		} else {
			disk.CutPowerAfterCommit()
		}
	}
}

// Recover follows Crash, once no tenant is at work: it boots the node if need be, starts the driver and audits.
func (n *Node) Recover(fault Fault) {
	n.t.Helper()
	if fault != Kill {
		n.PoolDisk.Reboot()
		n.StateDisk.Reboot()
		n.auditIdentity()
	}
	n.Start()
	n.down.Store(false)
	n.powerless.Store(false)
	n.audit(fault != Kill)
}

// Survive is Crash, then Recover.
func (n *Node) Survive(fault Fault) {
	n.t.Helper()
	n.Crash(fault)
	n.Recover(fault)
}
