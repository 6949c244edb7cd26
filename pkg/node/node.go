// Package node is the CSI node service. A handler checks its request, makes one call and converts the answer.
package node

import (
	"context"

	"github.com/container-storage-interface/spec/lib/go/csi"

	"github.com/berth-csi/berth/internal/manager"
	"github.com/berth-csi/berth/internal/volume"
	"github.com/berth-csi/berth/internal/wire"
)

// Server is the node service.
type Server struct {
	csi.UnimplementedNodeServer
	volumes *manager.Manager
}

// New returns the service for a node's volumes.
func New(volumes *manager.Manager) *Server { return &Server{volumes: volumes} }

// NodeGetCapabilities lists what the service does.
func (*Server) NodeGetCapabilities(context.Context, *csi.NodeGetCapabilitiesRequest) (*csi.NodeGetCapabilitiesResponse, error) {
	resp := &csi.NodeGetCapabilitiesResponse{}
	for _, rpc := range []csi.NodeServiceCapability_RPC_Type{
		csi.NodeServiceCapability_RPC_STAGE_UNSTAGE_VOLUME,
		csi.NodeServiceCapability_RPC_GET_VOLUME_STATS,
		csi.NodeServiceCapability_RPC_EXPAND_VOLUME,
		csi.NodeServiceCapability_RPC_SINGLE_NODE_MULTI_WRITER,
		csi.NodeServiceCapability_RPC_GET_VOLUME_HEALTH,
		csi.NodeServiceCapability_RPC_GET_STORAGE_HEALTH,
	} {
		resp.Capabilities = append(resp.Capabilities, &csi.NodeServiceCapability{
			Type: &csi.NodeServiceCapability_Rpc{Rpc: &csi.NodeServiceCapability_RPC{Type: rpc}},
		})
	}
	return resp, nil
}

// NodeGetInfo names the node and its topology.
func (s *Server) NodeGetInfo(context.Context, *csi.NodeGetInfoRequest) (*csi.NodeGetInfoResponse, error) {
	return &csi.NodeGetInfoResponse{NodeId: s.volumes.Node(), AccessibleTopology: wire.Topology(s.volumes.Node())}, nil
}

// NodeStageVolume readies a volume for its pods.
func (s *Server) NodeStageVolume(ctx context.Context, req *csi.NodeStageVolumeRequest) (*csi.NodeStageVolumeResponse, error) {
	access, err := wire.Access(req.GetVolumeCapability())
	id, err := wire.VolumeID(req.GetVolumeId(), wire.Path("staging_target_path", req.GetStagingTargetPath()), err)
	if err != nil {
		return nil, err
	}
	return &csi.NodeStageVolumeResponse{}, s.volumes.Stage(ctx, id, req.GetStagingTargetPath(), access)
}

// NodeUnstageVolume undoes NodeStageVolume.
func (s *Server) NodeUnstageVolume(ctx context.Context, req *csi.NodeUnstageVolumeRequest) (*csi.NodeUnstageVolumeResponse, error) {
	id, err := wire.VolumeID(req.GetVolumeId(), wire.Path("staging_target_path", req.GetStagingTargetPath()))
	if err != nil {
		return nil, err
	}
	return &csi.NodeUnstageVolumeResponse{}, s.volumes.Unstage(ctx, id, req.GetStagingTargetPath())
}

// NodePublishVolume gives a volume to a pod.
func (s *Server) NodePublishVolume(ctx context.Context, req *csi.NodePublishVolumeRequest) (*csi.NodePublishVolumeResponse, error) {
	access, err := wire.Access(req.GetVolumeCapability())
	id, err := wire.VolumeID(req.GetVolumeId(), wire.Path("target_path", req.GetTargetPath()), err, checkStaging(req.GetStagingTargetPath()))
	if err != nil {
		return nil, err
	}
	access.ReadOnly = access.ReadOnly || req.GetReadonly()
	return &csi.NodePublishVolumeResponse{}, s.volumes.Publish(ctx, id, req.GetStagingTargetPath(), req.GetTargetPath(), access)
}

// checkStaging gives the code that the CSI spec has for this.
func checkStaging(path string) error {
	if path == "" {
		return volume.Precondition("staging_target_path is required: stage the volume first")
	}
	return wire.Path("staging_target_path", path)
}

// NodeUnpublishVolume undoes NodePublishVolume.
func (s *Server) NodeUnpublishVolume(ctx context.Context, req *csi.NodeUnpublishVolumeRequest) (*csi.NodeUnpublishVolumeResponse, error) {
	id, err := wire.VolumeID(req.GetVolumeId(), wire.Path("target_path", req.GetTargetPath()))
	if err != nil {
		return nil, err
	}
	return &csi.NodeUnpublishVolumeResponse{}, s.volumes.Unpublish(ctx, id, req.GetTargetPath())
}

// NodeExpandVolume grows a volume, wherever it is mounted.
func (s *Server) NodeExpandVolume(ctx context.Context, req *csi.NodeExpandVolumeRequest) (*csi.NodeExpandVolumeResponse, error) {
	size, err := wire.SizeRange(req.GetCapacityRange())
	id, err := wire.VolumeID(req.GetVolumeId(), wire.Required("volume_path", req.GetVolumePath()), err)
	if err != nil {
		return nil, err
	}
	grown, err := s.volumes.Grow(ctx, id, size)
	if err != nil {
		return nil, err
	}
	return &csi.NodeExpandVolumeResponse{CapacityBytes: grown}, nil
}
