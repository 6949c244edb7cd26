// Package wire converts between CSI messages and Berth's own types, for the services that share them.
package wire

import (
	"cmp"
	"path/filepath"
	"strings"

	"github.com/container-storage-interface/spec/lib/go/csi"

	"github.com/berth-csi/berth/internal/volume"
)

const maxPathBytes = 4095

// Required refuses an empty field.
func Required(field, value string) error {
	if value == "" {
		return volume.Invalid("%s is required", field)
	}
	return nil
}

// VolumeID reads the ID in a request whose other fields gave the errors before. Those come first,
// because a malformed request is invalid whether or not its volume exists.
func VolumeID(text string, before ...error) (volume.ID, error) {
	if err := cmp.Or(Required("volume_id", text), cmp.Or(before...)); err != nil {
		return volume.ID{}, err
	}
	return volume.ParseID(text)
}

// Path checks a path to mount on.
func Path(field, path string) error {
	switch {
	case path == "":
		return Required(field, path)
	case len(path) > maxPathBytes:
		return volume.Invalid("%s is %d bytes long: shorten it to at most %d", field, len(path), maxPathBytes)
	case !filepath.IsAbs(path) || filepath.Clean(path) == "/" || strings.ContainsRune(path, 0):
		return volume.Invalid("%s is %.200q: give an absolute path below /", field, path)
	}
	return nil
}

// SizeRange reads a capacity range, which may be absent.
func SizeRange(capacity *csi.CapacityRange) (volume.SizeRange, error) {
	size := volume.SizeRange{Required: capacity.GetRequiredBytes(), Limit: capacity.GetLimitBytes()}
	return size, size.Check()
}

// Access reads a capability.
func Access(capability *csi.VolumeCapability) (access volume.Access, err error) {
	if capability.GetBlock() == nil && capability.GetMount() == nil {
		return access, volume.Invalid("volume_capability is required, with the access type mount or block")
	}
	switch capability.GetAccessMode().GetMode() {
	case csi.VolumeCapability_AccessMode_SINGLE_NODE_WRITER, csi.VolumeCapability_AccessMode_SINGLE_NODE_MULTI_WRITER:
	case csi.VolumeCapability_AccessMode_SINGLE_NODE_SINGLE_WRITER:
		access.SinglePod = true
	case csi.VolumeCapability_AccessMode_SINGLE_NODE_READER_ONLY:
		access.ReadOnly = true
	case csi.VolumeCapability_AccessMode_MULTI_NODE_READER_ONLY, csi.VolumeCapability_AccessMode_MULTI_NODE_SINGLE_WRITER,
		csi.VolumeCapability_AccessMode_MULTI_NODE_MULTI_WRITER:
		return access, volume.Invalid("a Berth volume is on one node's own disk, so it cannot be shared between nodes as ReadWriteMany and ReadOnlyMany ask: " +
			"use ReadWriteOnce, with volumeClaimTemplates or an ephemeral volume to give each replica its own, or a network filesystem such as NFS to share files")
	default:
		return access, volume.Invalid("volume_capability needs an access mode, such as SINGLE_NODE_WRITER")
	}
	access.Block, access.MountOptions = capability.GetBlock() != nil, capability.GetMount().GetMountFlags()
	access.Filesystem, err = volume.ParseFilesystem(capability.GetMount().GetFsType())
	return access, err
}
