package driver

import (
	"cmp"
	"context"
	"crypto/rand"
	"path/filepath"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"github.com/stretchr/testify/require"

	"github.com/berth-csi/berth/internal/volume"
)

// Volume is a volume that a test has created. Its methods return the driver's errors as they come,
// and calls on different volumes may run at once.
type Volume struct {
	Spec
	ID string
	// Capacity is the size that the driver last reported.
	Capacity int64
	// StagingPath and Path are where Stage and Publish put the volume.
	StagingPath string
	Path        string

	driver *Driver
}

// Create calls CreateVolume.
func (d *Driver) Create(spec Spec) (*Volume, error) {
	spec.Name = cmp.Or(spec.Name, "pvc-"+rand.Text())
	response, err := d.Controller.CreateVolume(context.Background(), spec.Request())
	if err != nil {
		return nil, err
	}
	v := d.Existing(spec, response.GetVolume().GetVolumeId())
	v.Capacity = response.GetVolume().GetCapacityBytes()
	return v, nil
}

// Existing stands for the volume with an ID, and makes no call.
func (d *Driver) Existing(spec Spec, id string) *Volume {
	dir := filepath.Join(d.PodsDir(), id)
	return &Volume{Spec: spec, ID: id, StagingPath: filepath.Join(dir, "staging"), Path: filepath.Join(dir, "target"), driver: d}
}

// Created returns a new volume, or fails the test.
func (d *Driver) Created(spec Spec) *Volume {
	d.t.Helper()
	v, err := d.Create(spec)
	require.NoError(d.t, err)
	return v
}

// Mounted returns a new volume that is staged and published, or fails the test.
func (d *Driver) Mounted(spec Spec) *Volume {
	d.t.Helper()
	v := d.Created(spec)
	require.NoError(d.t, v.Mount())
	return v
}

// Capacity returns what GetCapacity says for the spec's class, or fails the test.
func (d *Driver) Capacity(spec Spec) int64 {
	d.t.Helper()
	create := spec.Request()
	response, err := d.Controller.GetCapacity(context.Background(),
		&csi.GetCapacityRequest{Parameters: create.GetParameters(), VolumeCapabilities: create.GetVolumeCapabilities()})
	require.NoError(d.t, err)
	return response.GetAvailableCapacity()
}

// Delete calls DeleteVolume.
func (v *Volume) Delete() error {
	_, err := v.driver.Controller.DeleteVolume(context.Background(), &csi.DeleteVolumeRequest{VolumeId: v.ID})
	return err
}

// Snapshot calls CreateSnapshot, and returns the snapshot's ID.
func (v *Volume) Snapshot(name string) (string, error) {
	response, err := v.driver.Controller.CreateSnapshot(context.Background(), &csi.CreateSnapshotRequest{SourceVolumeId: v.ID, Name: name})
	return response.GetSnapshot().GetSnapshotId(), err
}

// DeleteSnapshot calls DeleteSnapshot.
func (d *Driver) DeleteSnapshot(id string) error {
	_, err := d.Controller.DeleteSnapshot(context.Background(), &csi.DeleteSnapshotRequest{SnapshotId: id})
	return err
}

// Problems returns the reasons that ControllerGetVolumeHealth gives.
func (v *Volume) Problems() ([]volume.Reason, error) {
	response, err := v.driver.Controller.ControllerGetVolumeHealth(context.Background(), &csi.ControllerGetVolumeHealthRequest{VolumeId: v.ID})
	var reasons []volume.Reason
	for _, entry := range response.GetVolumeHealth().GetHealthStatuses() {
		reasons = append(reasons, volume.Reason(entry.GetReason()))
	}
	return reasons, err
}

// Home returns the directory that holds the volume's record and data. It suits a volume whose
// class names at most one pool.
func (v *Volume) Home() string {
	return filepath.Join(v.driver.Pools[cmp.Or(v.Pool, volume.DefaultPool)], "volumes", string(volume.KeyOf(v.Name)))
}
