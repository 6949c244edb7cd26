package controller

import (
	"context"
	"slices"

	"github.com/container-storage-interface/spec/lib/go/csi"

	"github.com/berth-csi/berth/internal/report"
	"github.com/berth-csi/berth/internal/volume"
	"github.com/berth-csi/berth/internal/wire"
)

// ControllerGetVolumeHealth says what is wrong with a volume.
func (s *Server) ControllerGetVolumeHealth(ctx context.Context, req *csi.ControllerGetVolumeHealthRequest) (*csi.ControllerGetVolumeHealthResponse, error) {
	id, err := wire.VolumeID(req.GetVolumeId())
	if err != nil {
		return nil, err
	}
	problems, err := s.volumes.Problems(ctx, id)
	if err != nil {
		return nil, err
	}
	return &csi.ControllerGetVolumeHealthResponse{VolumeHealth: wire.Health(id.String(), problems)}, nil
}

// ControllerListVolumeHealth lists the volumes that have a problem. Those of a missing pool cannot be listed.
func (s *Server) ControllerListVolumeHealth(ctx context.Context, req *csi.ControllerListVolumeHealthRequest) (*csi.ControllerListVolumeHealthResponse, error) {
	unhealthy := slices.DeleteFunc(s.volumes.ReportVolumes(ctx, false), func(v report.Volume) bool { return len(v.Problems) == 0 })
	page, next, err := paginate(slices.Values(unhealthy), func(v report.Volume) string { return v.ID }, req, volume.ParseID)
	if err != nil {
		return nil, err
	}
	resp := &csi.ControllerListVolumeHealthResponse{NextToken: next}
	for _, v := range page {
		resp.Entries = append(resp.Entries, wire.Health(v.ID, v.Problems))
	}
	return resp, nil
}
