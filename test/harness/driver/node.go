package driver

import (
	"context"
	"os"

	"github.com/container-storage-interface/spec/lib/go/csi"

	"github.com/berth-csi/berth/internal/volume"
)

// Mount is Stage, then Publish.
func (v *Volume) Mount() error {
	if err := v.Stage(); err != nil {
		return err
	}
	return v.Publish()
}

// Unmount is Unpublish, then Unstage.
func (v *Volume) Unmount() error {
	if err := v.Unpublish(); err != nil {
		return err
	}
	return v.Unstage()
}

// Remove is Unmount, then Delete.
func (v *Volume) Remove() error {
	if err := v.Unmount(); err != nil {
		return err
	}
	return v.Delete()
}

// Stage makes the staging directory, as kubelet does, and calls NodeStageVolume.
func (v *Volume) Stage() error {
	if err := os.MkdirAll(v.StagingPath, 0o755); err != nil {
		return err
	}
	_, err := v.driver.Node.NodeStageVolume(context.Background(), &csi.NodeStageVolumeRequest{
		VolumeId: v.ID, StagingTargetPath: v.StagingPath, VolumeCapability: v.Kind.Capability(v.MountOptions...),
	})
	return err
}

// Unstage calls NodeUnstageVolume.
func (v *Volume) Unstage() error {
	_, err := v.driver.Node.NodeUnstageVolume(context.Background(), &csi.NodeUnstageVolumeRequest{VolumeId: v.ID, StagingTargetPath: v.StagingPath})
	return err
}

// PublishRequest returns what Publish sends, for a test to change.
func (v *Volume) PublishRequest() *csi.NodePublishVolumeRequest {
	return &csi.NodePublishVolumeRequest{
		VolumeId: v.ID, StagingTargetPath: v.StagingPath, TargetPath: v.Path, VolumeCapability: v.Kind.Capability(v.MountOptions...),
	}
}

// Publish calls NodePublishVolume.
func (v *Volume) Publish() error {
	_, err := v.driver.Node.NodePublishVolume(context.Background(), v.PublishRequest())
	return err
}

// Unpublish calls NodeUnpublishVolume.
func (v *Volume) Unpublish() error {
	_, err := v.driver.Node.NodeUnpublishVolume(context.Background(), &csi.NodeUnpublishVolumeRequest{VolumeId: v.ID, TargetPath: v.Path})
	return err
}

// ForPod returns the same volume with a Path of its own, for one more pod.
func (v *Volume) ForPod(name string) *Volume {
	other := *v
	other.Path += "-" + name
	return &other
}

// Expand calls NodeExpandVolume on the published volume.
func (v *Volume) Expand(size int64) error {
	response, err := v.driver.Node.NodeExpandVolume(context.Background(), &csi.NodeExpandVolumeRequest{
		VolumeId: v.ID, VolumePath: v.Path, StagingTargetPath: v.StagingPath,
		CapacityRange: &csi.CapacityRange{RequiredBytes: size}, VolumeCapability: v.Kind.Capability(v.MountOptions...),
	})
	if err == nil {
		v.Capacity = response.GetCapacityBytes()
	}
	return err
}

// Usage calls NodeGetVolumeStats on the published volume.
func (v *Volume) Usage() (volume.Usage, error) {
	response, err := v.driver.Node.NodeGetVolumeStats(context.Background(), &csi.NodeGetVolumeStatsRequest{VolumeId: v.ID, VolumePath: v.Path})
	var usage volume.Usage
	for _, entry := range response.GetUsage() {
		amount := volume.Amount{Total: entry.GetTotal(), Used: entry.GetUsed(), Available: entry.GetAvailable()}
		if entry.GetUnit() == csi.VolumeUsage_INODES {
			usage.Inodes = amount
		} else {
			usage.Bytes = amount
		}
	}
	return usage, err
}
