package driver_test

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-csi/berth/internal/volume"
	"github.com/berth-csi/berth/test/harness/driver"
	"github.com/berth-csi/berth/test/harness/sandbox"
	"github.com/berth-csi/berth/test/harness/scratch"
)

// The driver wrote this pool, on an ext4 with project quotas. Never make it again: a new format gets a new file.
//
// For each kind it has the volume pvc-KIND of the claim shop/KIND, and the snapshot snapshot-KIND of
// shop/nightly-KIND. The snapshots hold "then: KIND", and the volumes "later: KIND". pvc-restored is
// snapshot-ext4 restored into 32Mi, and not yet mounted.
const (
	storedPool   = "testdata/format-1.tar.gz"
	storedPoolID = "e05900ddf9cc66ec"
	storedSize   = 5_000_000
)

var storedKinds = []driver.Kind{driver.Ext4, driver.XFS, driver.Block, driver.Quota, driver.Unenforced}

func unpackStoredPool(t *testing.T) *scratch.Filesystem {
	disk := scratch.New(t, scratch.Options{})
	sandbox.Command(t, "tar", "--extract", "--file", storedPool, "--directory", disk.Path)
	return disk
}

func startOnStoredPool(t *testing.T) node {
	disk := unpackStoredPool(t)
	return settled(node{driver.StartOn(t, disk), disk})
}

// stored finds a volume of the stored pool. A create cannot, where the pool now refuses the volume's class.
func stored(d node, kind driver.Kind, claim string) *driver.Volume {
	spec := driver.Spec{Kind: kind, Name: "pvc-" + claim, Size: storedSize}
	return d.Existing(spec, volume.ID{Pool: storedPoolID, Key: volume.KeyOf(spec.Name)}.String())
}

func TestAPoolOfFormat1OpensWhole(t *testing.T) {
	t.Parallel()
	d := startOnStoredPool(t)
	found := d.Report()
	require.Len(t, found.Volumes, len(storedKinds)+1)
	require.Len(t, found.Snapshots, len(storedKinds))
	for _, v := range found.Volumes {
		assert.Equal(t, volume.Claim{Namespace: "shop", Name: strings.TrimPrefix(v.Record.Name, "pvc-")}, v.Record.Claim)
		assert.Equal(t, v.Record.Block(), v.Record.SinglePod)
	}

	grown := stored(d, driver.Ext4, "restored")
	requireKept(t, grown, []byte("then: ext4"))
	requireSize(t, grown, 32*MiB)
	require.NoError(t, grown.Remove())

	for _, kind := range storedKinds {
		v := stored(d, kind, string(kind))
		requireKept(t, v, []byte("later: "+kind))
		restoreAs, problems := driver.Spec{Kind: kind, Size: storedSize}, []volume.Reason(nil)
		if kind == driver.Quota {
			restoreAs.Kind, problems = driver.Unenforced, []volume.Reason{volume.QuotaNotEnforced}
		}
		assert.Equal(t, problems, must(v.Problems())(t), kind)

		listed := must(d.Controller.ListSnapshots(t.Context(), &csi.ListSnapshotsRequest{SourceVolumeId: v.ID}))(t).GetEntries()
		require.Len(t, listed, 1)
		snapshot := listed[0].GetSnapshot()
		assert.EqualValues(t, storedSize, snapshot.GetSizeBytes())
		restored := d.Mounted(restoreOf(restoreAs, snapshot.GetSnapshotId()))
		requireHolds(t, restored, []byte("then: "+kind))

		require.NoError(t, restored.Remove())
		require.NoError(t, v.Remove())
		require.NoError(t, d.DeleteSnapshot(snapshot.GetSnapshotId()))
	}
	d.RequireEmpty()
}

// documented returns the first block of code under a heading of docs/format.md.
func documented(t *testing.T, heading string) string {
	block := regexp.MustCompile("(?s)# " + heading + "\n.*?```\\w+\n(.*?)```").FindSubmatch(contents(t, "../../docs/format.md"))
	require.NotNil(t, block, heading)
	return string(block[1])
}

func TestTheDocumentedStepsGetEveryKindOfDataOutByHand(t *testing.T) {
	t.Parallel()
	pool := unpackStoredPool(t).Join("pool")
	for _, kind := range storedKinds {
		var heading, file string
		switch kind {
		case driver.Block:
			heading, file = "Raw blocks", "image"
		case driver.Ext4, driver.XFS:
			heading, file = "A filesystem in an image", "files/file"
		case driver.Quota, driver.Unenforced:
			heading, file = "A directory", "files/file"
		}
		for prefix, text := range map[string]string{"": "later: ", "nightly-": "then: "} {
			out := sandbox.Dir(t)
			run := func(heading, variable string) string {
				return sandbox.Command(t, "env", "POOL="+pool, "OUT="+out, variable, "sh", "-euc", documented(t, heading))
			}
			record := run("Find it", "CLAIM="+prefix+string(kind))
			run(heading, "ITEM="+filepath.Dir(record))
			assert.Equal(t, text+string(kind), strings.TrimRight(string(contents(t, filepath.Join(out, file))), "\x00"))
		}
	}
}

func TestARecordWrittenByHandBringsItsVolumeBackWithoutARestart(t *testing.T) {
	t.Parallel()
	d := startOnStoredPool(t)
	v := stored(d, driver.Ext4, "ext4")
	d.Stop()
	require.NoError(t, os.Remove(recordOf(v)))
	d.Start()
	require.ErrorContains(t, v.Mount(), "docs/format.md")

	// As an editor on Windows would save it.
	put(t, recordOf(v), []byte("\ufeff"+strings.ReplaceAll(documented(t, "Records"), "\n", "\r\n")))
	requireKept(t, v, []byte("later: ext4"))
}
