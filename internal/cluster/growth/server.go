// Package growth answers csi-resizer. It refuses a size that the node cannot hold before the PV
// changes, while the user can still lower the request. The node does the growing.
package growth

import (
	"context"

	"github.com/container-storage-interface/spec/lib/go/csi"

	"github.com/berth-csi/berth/internal/volume"
)

// Server is a CSI controller service that only vets growth.
type Server struct {
	csi.UnimplementedControllerServer
	vetter *Vetter
}

// NewServer returns a Server.
func NewServer(vetter *Vetter) *Server { return &Server{vetter: vetter} }

// ControllerGetCapabilities implements the CSI call.
func (*Server) ControllerGetCapabilities(context.Context, *csi.ControllerGetCapabilitiesRequest) (*csi.ControllerGetCapabilitiesResponse, error) {
	return &csi.ControllerGetCapabilitiesResponse{Capabilities: []*csi.ControllerServiceCapability{{
		Type: &csi.ControllerServiceCapability_Rpc{Rpc: &csi.ControllerServiceCapability_RPC{Type: csi.ControllerServiceCapability_RPC_EXPAND_VOLUME}},
	}}}, nil
}

// ControllerExpandVolume implements the CSI call.
func (s *Server) ControllerExpandVolume(ctx context.Context, req *csi.ControllerExpandVolumeRequest) (*csi.ControllerExpandVolumeResponse, error) {
	if req.GetVolumeId() == "" || req.GetCapacityRange() == nil {
		return nil, volume.Invalid("volume_id and capacity_range are required")
	}
	wanted := volume.SizeRange{Required: req.GetCapacityRange().GetRequiredBytes(), Limit: req.GetCapacityRange().GetLimitBytes()}
	if err := wanted.Check(); err != nil {
		return nil, err
	}
	id, err := volume.ParseID(req.GetVolumeId())
	if err != nil {
		return nil, err
	}
	if err := s.vetter.Approve(ctx, id, wanted); err != nil {
		return nil, err
	}
	// Not rounded: the node records this figure as the size that a restore may ask for.
	return &csi.ControllerExpandVolumeResponse{CapacityBytes: wanted.Required, NodeExpansionRequired: true}, nil
}
