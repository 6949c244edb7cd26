package controller

import (
	"cmp"
	"slices"

	"github.com/container-storage-interface/spec/lib/go/csi"

	"github.com/berth-csi/berth/internal/volume"
	"github.com/berth-csi/berth/internal/wire"
)

// Kubernetes has four access modes.
const maxCapabilities = 32

func parseCreate(req *csi.CreateVolumeRequest) (request volume.Request, err error) {
	request.Name = req.GetName()
	if err = volume.CheckName(request.Name); err != nil {
		return request, err
	}
	if request.Access, err = combinedAccess(req.GetVolumeCapabilities()); err != nil {
		return request, err
	}
	if request.Size, err = wire.SizeRange(req.GetCapacityRange()); err != nil {
		return request, err
	}
	if request.Class, err = volume.ParseClass(req.GetParameters()); err != nil {
		return request, err
	}
	if len(req.GetMutableParameters()) > 0 {
		return request, volume.Invalid("Berth has no mutable parameters: remove the claim's volumeAttributesClassName")
	}
	request.FromSnapshot, request.FromVolume, err = parseSource(req.GetVolumeContentSource())
	return request, err
}

func checkCount(capabilities []*csi.VolumeCapability) error {
	if len(capabilities) == 0 || len(capabilities) > maxCapabilities {
		return volume.Invalid("volume_capabilities has %d entries: give from 1 to %d", len(capabilities), maxCapabilities)
	}
	return nil
}

// combinedAccess is what a volume needs in order to serve all the capabilities.
func combinedAccess(capabilities []*csi.VolumeCapability) (volume.Access, error) {
	if err := checkCount(capabilities); err != nil {
		return volume.Access{}, err
	}
	all := volume.Access{Block: capabilities[0].GetBlock() != nil, SinglePod: true}
	for _, capability := range capabilities {
		access, err := wire.Access(capability)
		if err != nil {
			return all, err
		}
		all.Filesystem = cmp.Or(all.Filesystem, access.Filesystem)
		if access.Block != all.Block || access.Filesystem != "" && access.Filesystem != all.Filesystem {
			return all, volume.Invalid("the volume_capabilities ask for different kinds of volume: ask for only one of raw block, ext4 and xfs")
		}
		all.SinglePod = all.SinglePod && access.SinglePod
		if !slices.Equal(all.MountOptions, access.MountOptions) {
			all.MountOptions = append(all.MountOptions, access.MountOptions...)
		}
	}
	return all, nil
}

func parseSource(source *csi.VolumeContentSource) (*volume.SnapshotID, *volume.ID, error) {
	switch {
	case source == nil:
		return nil, nil, nil
	case source.GetSnapshot().GetSnapshotId() != "":
		id, err := volume.ParseSnapshotID(source.GetSnapshot().GetSnapshotId())
		return &id, nil, err
	case source.GetVolume().GetVolumeId() != "":
		id, err := volume.ParseID(source.GetVolume().GetVolumeId())
		return nil, &id, err
	}
	return nil, nil, volume.Invalid("volume_content_source names nothing: give the ID of a snapshot or a volume")
}

func contentSource(source string) *csi.VolumeContentSource {
	if source == "" {
		return nil
	}
	if _, err := volume.ParseSnapshotID(source); err == nil {
		return &csi.VolumeContentSource{Type: &csi.VolumeContentSource_Snapshot{Snapshot: &csi.VolumeContentSource_SnapshotSource{SnapshotId: source}}}
	}
	return &csi.VolumeContentSource{Type: &csi.VolumeContentSource_Volume{Volume: &csi.VolumeContentSource_VolumeSource{VolumeId: source}}}
}

// checkFit says why a volume does not suit a request to validate it.
func checkFit(v volume.Volume, req *csi.ValidateVolumeCapabilitiesRequest) error {
	access, err := combinedAccess(req.GetVolumeCapabilities())
	if err == nil {
		err = v.Allows(access)
	}
	if err != nil || len(req.GetParameters()) == 0 {
		return err
	}
	class, err := volume.ParseClass(req.GetParameters())
	if err == nil && (class.Backend != v.Backend || class.EnforceSize != v.EnforceSize || !slices.Contains(class.Pools, v.PoolName)) {
		return volume.Precondition("this is a %s volume in pool %q, which the parameters do not describe", v.Describe(), v.PoolName)
	}
	return err
}
