package controller

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"slices"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/berth-csi/berth/internal/volume"
	"github.com/berth-csi/berth/internal/wire"
)

// CreateSnapshot answers once the snapshot is whole and durable.
func (s *Server) CreateSnapshot(ctx context.Context, req *csi.CreateSnapshotRequest) (*csi.CreateSnapshotResponse, error) {
	class, err := volume.ParseSnapshotClass(req.GetParameters())
	if err := cmp.Or(volume.CheckName(req.GetName()), wire.Required("source_volume_id", req.GetSourceVolumeId()), err); err != nil {
		return nil, err
	}
	source, err := volume.ParseID(req.GetSourceVolumeId())
	if err != nil {
		return nil, err
	}
	taken, err := s.volumes.CreateSnapshot(ctx, req.GetName(), source, class)
	if err != nil {
		return nil, err
	}
	return &csi.CreateSnapshotResponse{Snapshot: snapshot(taken)}, nil
}

// DeleteSnapshot deletes a snapshot.
func (s *Server) DeleteSnapshot(ctx context.Context, req *csi.DeleteSnapshotRequest) (*csi.DeleteSnapshotResponse, error) {
	id, err := snapshotID(req.GetSnapshotId())
	if err == nil {
		err = s.volumes.DeleteSnapshot(ctx, id)
	}
	if err != nil && !errors.Is(err, volume.ErrNotFound) {
		return nil, err
	}
	return &csi.DeleteSnapshotResponse{}, nil
}

// GetSnapshot describes a snapshot.
func (s *Server) GetSnapshot(ctx context.Context, req *csi.GetSnapshotRequest) (*csi.GetSnapshotResponse, error) {
	found, err := s.findSnapshot(ctx, req.GetSnapshotId())
	if err != nil {
		return nil, err
	}
	return &csi.GetSnapshotResponse{Snapshot: snapshot(found)}, nil
}

// ListSnapshots lists this node's snapshots, those of one volume, or one.
func (s *Server) ListSnapshots(ctx context.Context, req *csi.ListSnapshotsRequest) (*csi.ListSnapshotsResponse, error) {
	candidates, err := s.candidates(ctx, req.GetSnapshotId())
	if err != nil {
		return nil, err
	}
	page, next, err := paginate(ofSource(candidates, req.GetSourceVolumeId()), func(s volume.Snapshot) string { return s.ID.String() }, req, volume.ParseSnapshotID)
	if err != nil {
		return nil, err
	}
	resp := &csi.ListSnapshotsResponse{NextToken: next}
	for _, found := range page {
		resp.Entries = append(resp.Entries, &csi.ListSnapshotsResponse_Entry{Snapshot: snapshot(found)})
	}
	return resp, nil
}

// candidates are all the snapshots, or if there is an ID the one that has it.
func (s *Server) candidates(ctx context.Context, id string) (iter.Seq[volume.Snapshot], error) {
	if id == "" {
		return s.volumes.Snapshots(ctx), nil
	}
	found, err := s.findSnapshot(ctx, id)
	if errors.Is(err, volume.ErrNotFound) {
		return slices.Values([]volume.Snapshot{}), nil
	}
	return slices.Values([]volume.Snapshot{found}), err
}

// ofSource also leaves out a snapshot whose damaged record names no source, which CSI cannot describe.
func ofSource(snapshots iter.Seq[volume.Snapshot], source string) iter.Seq[volume.Snapshot] {
	return func(yield func(volume.Snapshot) bool) {
		for s := range snapshots {
			if s.Source != "" && (source == "" || s.Source == source) && !yield(s) {
				return
			}
		}
	}
}

func (s *Server) findSnapshot(ctx context.Context, text string) (volume.Snapshot, error) {
	id, err := snapshotID(text)
	if err != nil {
		return volume.Snapshot{}, err
	}
	return s.volumes.Snapshot(ctx, id)
}

func snapshotID(text string) (volume.SnapshotID, error) {
	if err := wire.Required("snapshot_id", text); err != nil {
		return volume.SnapshotID{}, err
	}
	return volume.ParseSnapshotID(text)
}

// snapshot gives the size that the source's claim asked for, because a restore may not ask for less than it gives.
func snapshot(s volume.Snapshot) *csi.Snapshot {
	return &csi.Snapshot{
		SnapshotId: s.ID.String(), SourceVolumeId: s.Source, SizeBytes: s.RequestedSize,
		CreationTime: timestamppb.New(s.Created), ReadyToUse: true,
	}
}
