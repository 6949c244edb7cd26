package model_test

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-csi/berth/internal/linux/tree"
	"github.com/berth-csi/berth/internal/volume"
	"github.com/berth-csi/berth/test/harness/driver"
	"github.com/berth-csi/berth/test/harness/pod"
	"github.com/berth-csi/berth/test/harness/sandbox"
)

// slack covers records and a pool's own bookkeeping, and is less than any volume or growth.
const slack = 6 * volume.MiB

// A view is what can be seen of a model from outside.
type view struct {
	// Sizes has every volume and snapshot by ID.
	Sizes  map[string]int64
	Mounts []string
	// Loops has the image of each loop device.
	Loops []string
	// Data has a digest of what each pod reads.
	Data map[string]string
}

// compare keeps the models that look like the real node, and requires that there is one.
func (w *world) compare(t *trial) {
	seen, expected := w.observe(t), w.expect(w.possible[0])
	var agreeing []model
	for _, m := range w.possible {
		if assert.ObjectsAreEqual(w.expect(m), seen) && !slices.Contains(agreeing, m) {
			agreeing = append(agreeing, m)
		}
	}
	if len(agreeing) == 0 {
		require.Equal(t, expected, seen)
	}
	w.possible = agreeing
	for i := range w.families {
		sandbox.Await(t, func() error { return w.checkCapacity(t, i) })
	}
	unhealthy, err := w.Controller.ControllerListVolumeHealth(t.Context(), &csi.ControllerListVolumeHealthRequest{})
	require.NoError(t, err)
	require.Empty(t, unhealthy.GetEntries())
}

func (w *world) expect(m model) view {
	expected := view{Sizes: map[string]int64{}, Data: map[string]string{}}
	for number, snapshot := range m.snapshots {
		if snapshot.exists() {
			expected.Sizes[w.id(origin{fromSnapshot, number})] = snapshot.size
		}
	}
	for number, state := range m.volumes {
		v := w.volumes[number][0]
		if state.exists() {
			expected.Sizes[v.ID] = state.size
		}
		if state.staged && (v.Kind == driver.Ext4 || v.Kind == driver.XFS) {
			expected.Mounts = append(expected.Mounts, v.StagingPath)
		}
		if state.inUse() && v.Kind != driver.Unenforced {
			expected.Loops = append(expected.Loops, filepath.Join(v.Home(), "image"))
		}
		for podNumber, v := range w.volumes[number] {
			if state.published[podNumber] {
				expected.Mounts = append(expected.Mounts, v.Path)
				expected.Data[v.Path] = contentsOf(state.data)
			}
		}
	}
	slices.Sort(expected.Mounts)
	slices.Sort(expected.Loops)
	return expected
}

func contentsOf(seed byte) string {
	if seed == 0 {
		return ""
	}
	return digest(pod.Noise(seed, dataBytes))
}

func digest(data []byte) string { return fmt.Sprintf("%x", sha256.Sum256(data)) }

func (w *world) observe(t *trial) view {
	seen := view{Sizes: map[string]int64{}, Data: map[string]string{}}
	volumes, err := w.Controller.ListVolumes(t.Context(), &csi.ListVolumesRequest{})
	require.NoError(t, err)
	for _, entry := range volumes.GetEntries() {
		seen.Sizes[entry.GetVolume().GetVolumeId()] = entry.GetVolume().GetCapacityBytes()
	}
	snapshots, err := w.Controller.ListSnapshots(t.Context(), &csi.ListSnapshotsRequest{})
	require.NoError(t, err)
	for _, entry := range snapshots.GetEntries() {
		seen.Sizes[entry.GetSnapshot().GetSnapshotId()] = entry.GetSnapshot().GetSizeBytes()
	}
	seen.Mounts, err = sandbox.Mounts(w.PodsDir())
	require.NoError(t, err)
	for _, loop := range w.Loops() {
		seen.Loops = append(seen.Loops, loop.File)
	}
	for _, paths := range w.volumes {
		for _, v := range paths {
			if slices.Contains(seen.Mounts, v.Path) {
				seen.Data[v.Path] = read(t, v)
			}
		}
	}
	slices.Sort(seen.Mounts)
	slices.Sort(seen.Loops)
	return seen
}

// read gives "" for a volume that was never written.
func read(t *trial, v *driver.Volume) string {
	data, err := pod.Read(v, dataBytes)
	if errors.Is(err, fs.ErrNotExist) || err == nil && v.Kind == driver.Block && bytes.Equal(data, make([]byte, dataBytes)) {
		return ""
	}
	require.NoError(t, err)
	return digest(data)
}

// checkCapacity charges a loop volume its size, and snapshots the space that they take.
func (w *world) checkCapacity(t *trial, number int) error {
	f := w.families[number]
	snapshots, err := tree.Measure(t.Context(), filepath.Join(w.Pools[f.pool], "snapshots"))
	require.NoError(t, err)
	want := f.capacity - snapshots.Bytes
	for i := number; i < volumeNames && f.kind != driver.Unenforced; i += families {
		want -= w.possible[0].volumes[i].size
	}
	if got := w.Capacity(w.volumes[number][0].Spec); got < want-slack || got > want+slack {
		return fmt.Errorf("%+v has a capacity of %d, not about %d", f, got, want)
	}
	return nil
}
