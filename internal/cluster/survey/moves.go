package survey

import (
	"context"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/berth-csi/berth/internal/cluster/journal"
	"github.com/berth-csi/berth/internal/cluster/remote"
)

// listMoves comes after the nodes were asked. A move is recorded before it marks a volume, so a mark
// without a move is one that was abandoned, or that has just gone.
func (s *Survey) listMoves(ctx context.Context, cluster *remote.Cluster) error {
	var namespaces []string
	for _, node := range s.Nodes {
		if node.Driver != nil && !slices.Contains(namespaces, node.Driver.Namespace) {
			namespaces = append(namespaces, node.Driver.Namespace)
		}
	}
	for _, namespace := range namespaces {
		moves, err := journal.List(ctx, cluster, namespace)
		if apierrors.IsForbidden(err) {
			s.MovesHidden = err
		} else if err != nil {
			return err
		}
		s.Moves = append(s.Moves, moves...)
	}
	return nil
}

// MoveWith returns the unfinished move that has a volume which matches, or nil.
func (s *Survey) MoveWith(matches func(journal.Volume) bool) *journal.Move {
	for _, move := range s.Moves {
		if slices.ContainsFunc(move.Volumes, matches) {
			return move
		}
	}
	return nil
}

// MoveOf returns the unfinished move of the PV with a name, or nil. That PV may be absent for now.
func (s *Survey) MoveOf(pv string) *journal.Move {
	return s.MoveWith(func(v journal.Volume) bool { return v.PV == pv })
}

// transitOf returns the Transit of a volume that is part of a move, and otherwise "".
func (s *Survey) transitOf(v *Volume) string {
	move := s.MoveWith(func(moved journal.Volume) bool { return moved.Source == v.ID || moved.Target == v.ID })
	switch {
	case move != nil:
		return fmt.Sprintf("is part of the unfinished move of %s to %s", move.Names(), move.To)
	case s.MovesHidden != nil && v.Record.Move.Stage != "":
		return "is being moved"
	}
	return ""
}
