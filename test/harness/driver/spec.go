package driver

import (
	"github.com/container-storage-interface/spec/lib/go/csi"

	"github.com/berth-csi/berth/internal/volume"
)

// Kind is a backend with a way to use it.
type Kind string

// The kinds of volume.
const (
	Ext4       Kind = "ext4"
	XFS        Kind = "xfs"
	Block      Kind = "block"
	Quota      Kind = "quota"
	Unenforced Kind = "unenforced"
)

// Parameters returns a new map of the StorageClass parameters for the kind.
func (k Kind) Parameters() map[string]string {
	switch k {
	case Quota:
		return map[string]string{"backend": "directory"}
	case Unenforced:
		return map[string]string{"backend": "directory", "enforceSize": "false"}
	default:
		return map[string]string{}
	}
}

// Capability returns what kubelet sends for a ReadWriteOnce claim of the kind.
func (k Kind) Capability(mountOptions ...string) *csi.VolumeCapability {
	capability := &csi.VolumeCapability{
		AccessMode: &csi.VolumeCapability_AccessMode{Mode: csi.VolumeCapability_AccessMode_SINGLE_NODE_MULTI_WRITER},
	}
	if k == Block {
		capability.AccessType = &csi.VolumeCapability_Block{Block: &csi.VolumeCapability_BlockVolume{}}
		return capability
	}
	mount := &csi.VolumeCapability_MountVolume{MountFlags: mountOptions}
	if k == Ext4 || k == XFS {
		mount.FsType = string(k)
	}
	capability.AccessType = &csi.VolumeCapability_Mount{Mount: mount}
	return capability
}

// Spec asks for a volume.
type Spec struct {
	Kind Kind
	Size int64
	// Name is a random one unless set.
	Name string
	// Pool is the class parameter, left out unless set.
	Pool         string
	MountOptions []string
	// FromSnapshot or FromVolume is the ID of a source.
	FromSnapshot string
	FromVolume   string
}

// Request returns the request that csi-provisioner would send.
func (s Spec) Request() *csi.CreateVolumeRequest {
	request := &csi.CreateVolumeRequest{
		Name:               s.Name,
		CapacityRange:      &csi.CapacityRange{RequiredBytes: s.Size},
		VolumeCapabilities: []*csi.VolumeCapability{s.Kind.Capability(s.MountOptions...)},
		Parameters:         s.Kind.Parameters(),
	}
	if s.Pool != "" {
		request.Parameters["pool"] = s.Pool
	}
	if s.FromSnapshot != "" {
		request.VolumeContentSource = &csi.VolumeContentSource{Type: &csi.VolumeContentSource_Snapshot{
			Snapshot: &csi.VolumeContentSource_SnapshotSource{SnapshotId: s.FromSnapshot},
		}}
	}
	if s.FromVolume != "" {
		request.VolumeContentSource = &csi.VolumeContentSource{Type: &csi.VolumeContentSource_Volume{
			Volume: &csi.VolumeContentSource_VolumeSource{VolumeId: s.FromVolume},
		}}
	}
	return request
}

// SmallSize returns a size that is cheap, and that the driver does not round up.
func (k Kind) SmallSize() int64 {
	return max(volume.Ext4.MinimumSize(), volume.Filesystem(k).MinimumSize())
}
