package node

import (
	"context"
	"slices"

	"github.com/container-storage-interface/spec/lib/go/csi"

	"github.com/berth-csi/berth/internal/volume"
	"github.com/berth-csi/berth/internal/wire"
)

// NodeGetVolumeStats says how full a volume is.
func (s *Server) NodeGetVolumeStats(ctx context.Context, req *csi.NodeGetVolumeStatsRequest) (*csi.NodeGetVolumeStatsResponse, error) {
	id, err := wire.VolumeID(req.GetVolumeId(), wire.Required("volume_path", req.GetVolumePath()))
	if err != nil {
		return nil, err
	}
	if err := wire.Path("volume_path", req.GetVolumePath()); err != nil {
		return nil, volume.Errorf(volume.ErrNotFound, "the volume is not there, since %v", err)
	}
	usage, err := s.volumes.Usage(ctx, id, req.GetVolumePath())
	if err != nil {
		return nil, err
	}
	resp := &csi.NodeGetVolumeStatsResponse{Usage: []*csi.VolumeUsage{amount(csi.VolumeUsage_BYTES, usage.Bytes)}}
	if usage.Inodes != (volume.Amount{}) {
		resp.Usage = append(resp.Usage, amount(csi.VolumeUsage_INODES, usage.Inodes))
	}
	return resp, nil
}

func amount(unit csi.VolumeUsage_Unit, a volume.Amount) *csi.VolumeUsage {
	return &csi.VolumeUsage{Unit: unit, Total: a.Total, Used: a.Used, Available: a.Available}
}

// NodeGetVolumeHealth says what is wrong with a volume.
func (s *Server) NodeGetVolumeHealth(ctx context.Context, req *csi.NodeGetVolumeHealthRequest) (*csi.NodeGetVolumeHealthResponse, error) {
	id, err := wire.VolumeID(req.GetVolumeId())
	if err != nil {
		return nil, err
	}
	problems, err := s.volumes.Problems(ctx, id)
	if err != nil {
		return nil, err
	}
	return &csi.NodeGetVolumeHealthResponse{VolumeHealth: wire.Health(id.String(), problems)}, nil
}

type backendHealth = csi.NodeGetStorageHealthResponse_StorageBackendHealth

// NodeGetStorageHealth says what is wrong with the pools. The spec allows one entry for each reason.
func (s *Server) NodeGetStorageHealth(ctx context.Context, _ *csi.NodeGetStorageHealthRequest) (*csi.NodeGetStorageHealthResponse, error) {
	var entries []*backendHealth
	for _, pool := range s.volumes.Pools(ctx) {
		for _, problem := range pool.Problems {
			if i := slices.IndexFunc(entries, func(e *backendHealth) bool { return e.GetReason() == string(problem.Reason) }); i >= 0 {
				entries[i].Message += "; " + problem.Message
				continue
			}
			status := csi.StorageHealthErrorType_STORAGE_UNREACHABLE
			if problem.Severity == volume.Degraded {
				status = csi.StorageHealthErrorType_STORAGE_DEGRADED
			}
			entries = append(entries, &backendHealth{Status: status, Reason: string(problem.Reason), Message: problem.Message})
		}
	}
	return &csi.NodeGetStorageHealthResponse{BackendHealth: entries}, nil
}
