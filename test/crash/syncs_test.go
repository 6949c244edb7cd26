package crash_test

import (
	"regexp"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-csi/berth/test/harness/crash"
	"github.com/berth-csi/berth/test/harness/driver"
	"github.com/berth-csi/berth/test/harness/sandbox"
	"github.com/berth-csi/berth/test/harness/scratch"
)

// site is one of Berth's syncs, with the crash that would show its absence.
type site struct {
	name string
	// pattern matches the sync as crash.Node.Omit names it. The first site that matches is the one.
	pattern string
	sweep
	action crash.Action
	// Either damage is part of the failure that its absence causes, or unseen says why there is none.
	damage, unseen string
}

const (
	journalOrder = "ext4 and XFS commit metadata in order, so the next sync on the same filesystem covers it; POSIX promises no such thing"
	noDiskCache  = "the data is on the disk already, by direct I/O or by another program's sync; only a disk's volatile cache could lose it, and a loop device has none"
)

func cut(kind driver.Kind) sweep { return sweep{scratch.Ext4, kind, crash.PowerCut} }

var (
	cutDirectory  = cut(driver.Unenforced)
	killDirectory = sweep{scratch.XFS, driver.Unenforced, crash.Kill}
)

var sites = []site{
	{"a new marker", `fsync pool/berth-pool.json.new `, cutDirectory, crash.Start, "berth-pool.json is damaged", ""},
	{"the marker's name", `fsync pool after pool/berth-pool.json.new`, cutDirectory, crash.Start, "", "the next sync is of the same directory"},
	{"a marker that is found", `fsync pool after`, cutDirectory, crash.Start, "", "it takes a kill and then a power cut, both within the pool's first opening"},
	{"the pool's ID in the state", `fsync state/pools/default.new `, cutDirectory, crash.Start, "the pool that the node remembers", ""},
	{"the name of that ID", `fsync state/pools after state/pools/default.new`, cutDirectory, crash.Start, "the node has forgotten its pool", ""},
	{"the entries that are found", `start: fsync pool/(volumes|snapshots) `, killDirectory, crash.Create, "was acknowledged and is lost", ""},
	{"the pool's and the state's directories", `start: fsync (state|state/pools|/\S+) `, cutDirectory, crash.Start, "", journalOrder},

	{"a new image", `create: fsync pool/drafts/ID/image `, cut(driver.Ext4), crash.Create, "SuperblockDamaged", ""},
	{"a new directory", `create: fsync pool/drafts/ID/data `, cutDirectory, crash.Create, "", journalOrder},
	{"a copied directory's top", `fsync pool/drafts/ID/data `, cutDirectory, crash.Snapshot, "", "the whole filesystem has just been synced"},
	{"a copied image", `fsync pool/drafts/ID/image `, cut(driver.Ext4), crash.Snapshot, "", noDiskCache},
	{"a copied directory", `syncfs pool/drafts/ID/data `, cutDirectory, crash.Snapshot, "synced data was lost", ""},
	{"a new record", `fsync pool/drafts/ID/record.json `, cutDirectory, crash.Create, "the acknowledged size", ""},
	{"a draft's entries", `fsync pool/drafts/ID `, cutDirectory, crash.Create, "", journalOrder},
	{"the rename into place", `fsync pool/(volumes|snapshots) after pool/drafts/ID$`, cutDirectory, crash.Create, "was acknowledged and is lost", ""},
	{"the rename into the trash", `fsync pool/(volumes|snapshots) `, cutDirectory, crash.Delete, "was deleted and is back", ""},

	{"a changed record", `fsync pool/volumes/ID/record.json.new `, cutDirectory, crash.Grow, "the acknowledged size", ""},
	{"a changed record's name", `fsync pool/volumes/ID after pool/volumes/ID/record.json.new`, cutDirectory, crash.Grow, "the acknowledged size", ""},
	{"a record that a retry finds", `fsync pool/volumes/ID `, killDirectory, crash.Grow, "the acknowledged size", ""},
	{"a grown image", `fsync pool/volumes/ID/image `, cut(driver.Block), crash.Grow, "", journalOrder},
	{"a filesystem grown while mounted", `(grow|use): syncfs / `, cut(driver.XFS), crash.Grow, "", "XFS commits a growth by itself; the sync is for ext4, which grows while mounted only in the VM"},
	{"a filesystem grown while unmounted", `(grow at stage|use): fsync /dev/ID `, cut(driver.Ext4), crash.GrowAtStage, "", noDiskCache},

	{"a source's filesystem", `(snapshot|clone): syncfs / `, cut(driver.Ext4), crash.Snapshot, "", "it only shortens the freeze, which writes everything out too"},
	{"a source's device", `(snapshot|clone): fsync /dev/ID `, sweep{scratch.XFS, driver.Block, crash.PowerCut}, crash.Snapshot, "", "it is for writes that a pod has not synced, and these pods sync all theirs"},
}

func siteOf(sync string) string {
	if i := slices.IndexFunc(sites, func(s site) bool { return regexp.MustCompile(s.pattern).MatchString(sync) }); i >= 0 {
		return sites[i].name
	}
	return ""
}

// leaveOut runs the site's crash without its sync, and returns the failure, if there is one.
func (s site) leaveOut(t *testing.T) string {
	t.Helper()
	sandbox.Dir(t) // Skips without root.
	var omitted atomic.Bool
	failure := sandbox.Failure(func(t sandbox.T) {
		node := newNode(t, s.pool)
		node.Omit = func(sync string) bool {
			if siteOf(sync) != s.name {
				return false
			}
			omitted.Store(true)
			return true
		}
		switch {
		case s.action == crash.Start:
			node.InterruptFirstStart(s.fault, crash.AfterTheAnswer)
		case s.fault == crash.Kill:
			node.Sweep(s.kind, s.fault, s.action)
		default:
			node.Try(s.kind, s.fault, crash.AfterTheAnswer, s.action)
		}
	})
	require.True(t, omitted.Load(), "the driver did not make this sync\n%s", failure)
	return failure
}

func TestLeavingOutASyncIsNoticedOrHasAReason(t *testing.T) {
	t.Parallel()
	for _, s := range sites {
		if s.unseen != "" && !*long {
			continue
		}
		t.Run(s.name, func(t *testing.T) {
			t.Parallel()
			failure := s.leaveOut(t)
			if s.unseen != "" {
				require.Empty(t, failure, "expected to go unseen, because %s", s.unseen)
				return
			}
			// Another program's sync(2), or the filesystem's own timer, can happen to do the job.
			for tries := 1; failure == "" && tries < 5; tries++ {
				failure = s.leaveOut(t)
			}
			require.Contains(t, failure, s.damage)
		})
	}
}

func TestEverySyncIsAmongTheSites(t *testing.T) {
	t.Parallel()
	for _, kind := range kinds {
		node := newNode(t, scratch.XFS)
		node.Omit = func(sync string) bool {
			assert.NotEmpty(t, siteOf(sync), "add %q to the sites, and to docs/durability.md", sync)
			return false
		}
		node.Try(kind, crash.Kill, crash.AfterTheAnswer)
		node.Stop()
	}
}
