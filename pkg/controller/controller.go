// Package controller is the CSI controller service of one node. A handler checks its request, makes one
// call and converts the answer.
package controller

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/berth-csi/berth/internal/manager"
	"github.com/berth-csi/berth/internal/volume"
	"github.com/berth-csi/berth/internal/wire"
)

// Server is the controller service.
type Server struct {
	csi.UnimplementedControllerServer
	volumes  *manager.Manager
	topology *csi.Topology
}

// New returns the service for a node's volumes.
func New(volumes *manager.Manager) *Server {
	return &Server{volumes: volumes, topology: wire.Topology(volumes.Node())}
}

// ControllerGetCapabilities lists what the service does.
func (*Server) ControllerGetCapabilities(context.Context, *csi.ControllerGetCapabilitiesRequest) (*csi.ControllerGetCapabilitiesResponse, error) {
	resp := &csi.ControllerGetCapabilitiesResponse{}
	for _, rpc := range []csi.ControllerServiceCapability_RPC_Type{
		csi.ControllerServiceCapability_RPC_CREATE_DELETE_VOLUME,
		csi.ControllerServiceCapability_RPC_LIST_VOLUMES,
		csi.ControllerServiceCapability_RPC_GET_VOLUME,
		csi.ControllerServiceCapability_RPC_GET_CAPACITY,
		csi.ControllerServiceCapability_RPC_EXPAND_VOLUME,
		csi.ControllerServiceCapability_RPC_CLONE_VOLUME,
		csi.ControllerServiceCapability_RPC_CREATE_DELETE_SNAPSHOT,
		csi.ControllerServiceCapability_RPC_LIST_SNAPSHOTS,
		csi.ControllerServiceCapability_RPC_GET_SNAPSHOT,
		csi.ControllerServiceCapability_RPC_SINGLE_NODE_MULTI_WRITER,
		csi.ControllerServiceCapability_RPC_GET_VOLUME_HEALTH,
		csi.ControllerServiceCapability_RPC_LIST_VOLUME_HEALTH,
	} {
		resp.Capabilities = append(resp.Capabilities, &csi.ControllerServiceCapability{
			Type: &csi.ControllerServiceCapability_Rpc{Rpc: &csi.ControllerServiceCapability_RPC{Type: rpc}},
		})
	}
	return resp, nil
}

// CreateVolume makes a volume on this node.
func (s *Server) CreateVolume(ctx context.Context, req *csi.CreateVolumeRequest) (*csi.CreateVolumeResponse, error) {
	request, err := parseCreate(req)
	if err != nil {
		return nil, err
	}
	if requisite := req.GetAccessibilityRequirements().GetRequisite(); len(requisite) > 0 && !slices.ContainsFunc(requisite, s.isHere) {
		return nil, volume.Errorf(volume.ErrNoRoom, "the volume is wanted on another node, and this driver makes volumes only on %s", s.volumes.Node())
	}
	v, err := s.volumes.Create(ctx, request)
	if err != nil {
		return nil, err
	}
	return &csi.CreateVolumeResponse{Volume: s.volume(v)}, nil
}

// DeleteVolume deletes a volume that is not in use.
func (s *Server) DeleteVolume(ctx context.Context, req *csi.DeleteVolumeRequest) (*csi.DeleteVolumeResponse, error) {
	id, err := wire.VolumeID(req.GetVolumeId())
	if err == nil {
		err = s.volumes.Delete(ctx, id)
	}
	if err != nil && !errors.Is(err, volume.ErrNotFound) {
		return nil, err
	}
	return &csi.DeleteVolumeResponse{}, nil
}

// ControllerGetVolume describes a volume.
func (s *Server) ControllerGetVolume(ctx context.Context, req *csi.ControllerGetVolumeRequest) (*csi.ControllerGetVolumeResponse, error) {
	v, err := s.find(ctx, req.GetVolumeId())
	if err != nil {
		return nil, err
	}
	return &csi.ControllerGetVolumeResponse{Volume: s.volume(v), Status: &csi.ControllerGetVolumeResponse_VolumeStatus{}}, nil
}

// ListVolumes lists this node's volumes.
func (s *Server) ListVolumes(ctx context.Context, req *csi.ListVolumesRequest) (*csi.ListVolumesResponse, error) {
	page, next, err := paginate(s.volumes.Volumes(ctx), func(v volume.Volume) string { return v.ID.String() }, req, volume.ParseID)
	if err != nil {
		return nil, err
	}
	resp := &csi.ListVolumesResponse{NextToken: next}
	for _, v := range page {
		resp.Entries = append(resp.Entries, &csi.ListVolumesResponse_Entry{Volume: s.volume(v)})
	}
	return resp, nil
}

// ValidateVolumeCapabilities says whether a volume can be used in all the given ways.
func (s *Server) ValidateVolumeCapabilities(ctx context.Context, req *csi.ValidateVolumeCapabilitiesRequest) (*csi.ValidateVolumeCapabilitiesResponse, error) {
	v, err := s.find(ctx, req.GetVolumeId(), checkCount(req.GetVolumeCapabilities()))
	if err != nil {
		return nil, err
	}
	if err := checkFit(v, req); err != nil {
		return &csi.ValidateVolumeCapabilitiesResponse{Message: err.Error()}, nil //nolint:nilerr // The refusal is the answer.
	}
	return &csi.ValidateVolumeCapabilitiesResponse{Confirmed: &csi.ValidateVolumeCapabilitiesResponse_Confirmed{
		VolumeContext: req.GetVolumeContext(), VolumeCapabilities: req.GetVolumeCapabilities(), Parameters: req.GetParameters(),
	}}, nil
}

// GetCapacity says how much room a class has on this node.
func (s *Server) GetCapacity(ctx context.Context, req *csi.GetCapacityRequest) (*csi.GetCapacityResponse, error) {
	var capacity manager.Capacity
	class, err := volume.ParseClass(req.GetParameters())
	switch {
	case len(req.GetAccessibleTopology().GetSegments()) > 0 && !s.isHere(req.GetAccessibleTopology()):
	case err != nil:
		// With no capacity CreateVolume would never be called, and the claim would never be told what is wrong.
		capacity = s.volumes.CapacityOfAll(ctx)
	default:
		for _, capability := range req.GetVolumeCapabilities() {
			named, _ := volume.ParseFilesystem(capability.GetMount().GetFsType())
			class.Filesystem = cmp.Or(named, class.Filesystem)
		}
		capacity = s.volumes.Capacity(ctx, class)
	}
	return &csi.GetCapacityResponse{AvailableCapacity: capacity.Total, MaximumVolumeSize: wrapperspb.Int64(capacity.Largest)}, nil
}

// ControllerExpandVolume only checks that there is room. NodeExpandVolume grows the volume.
func (s *Server) ControllerExpandVolume(ctx context.Context, req *csi.ControllerExpandVolumeRequest) (*csi.ControllerExpandVolumeResponse, error) {
	size, err := wire.SizeRange(req.GetCapacityRange())
	if req.GetCapacityRange() == nil {
		err = wire.Required("capacity_range", "")
	}
	id, err := wire.VolumeID(req.GetVolumeId(), err)
	if err != nil {
		return nil, err
	}
	grown, err := s.volumes.CheckGrowth(ctx, id, size)
	if err != nil {
		return nil, err
	}
	return &csi.ControllerExpandVolumeResponse{CapacityBytes: grown, NodeExpansionRequired: true}, nil
}

func (s *Server) find(ctx context.Context, text string, before ...error) (volume.Volume, error) {
	id, err := wire.VolumeID(text, before...)
	if err != nil {
		return volume.Volume{}, err
	}
	return s.volumes.Volume(ctx, id)
}

func (s *Server) isHere(topology *csi.Topology) bool {
	return topology.GetSegments()[volume.TopologyKey] == s.topology.GetSegments()[volume.TopologyKey]
}

func (s *Server) volume(v volume.Volume) *csi.Volume {
	return &csi.Volume{
		VolumeId: v.ID.String(), CapacityBytes: v.Size, ContentSource: contentSource(v.Source),
		VolumeContext:      map[string]string{"pool": v.PoolName, "backend": string(v.Backend)},
		AccessibleTopology: []*csi.Topology{s.topology},
	}
}
