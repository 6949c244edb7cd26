package doctor

import (
	"fmt"

	"github.com/berth-csi/berth/internal/cluster/journal"
	"github.com/berth-csi/berth/internal/cluster/repair"
	"github.com/berth-csi/berth/internal/cluster/survey"
	"github.com/berth-csi/berth/internal/shell"
)

func (e *exam) checkMoves() {
	for _, move := range e.Moves {
		e.add(moveFinding(move))
	}
	for _, v := range e.Volumes {
		if v.PV == nil || v.Record.Move.Stage == "" || e.MoveOf(v.PV.Name) != nil || e.MovesHidden != nil {
			continue
		}
		object, _ := e.subject(v)
		e.add(Finding{
			Code: MoveUnfinished, Object: object, What: fmt.Sprintf("is marked as %s on %s by a move that has no record", v.Record.Move.Stage, v.Node.Name),
			Why:   "The move's ConfigMap was deleted. The volume cannot be grown or moved, and may be closed to pods.",
			Fixes: []Fix{{Advice: "Take the mark away:", Command: shell.Berth("move", "pv/"+v.PV.Name, "--abort")}},
		})
	}
}

func moveFinding(move *journal.Move) Finding {
	refs := make([]Ref, len(move.Volumes))
	for i, v := range move.Volumes {
		if refs[i] = (Ref{Kind: Claim, Namespace: v.Claim.Namespace, Name: v.Claim.Name}); v.Claim.Name == "" {
			refs[i] = Ref{Kind: PV, Name: v.PV}
		}
	}
	finding := Finding{
		Code: MoveUnfinished, Object: refs[0], Affects: refs[1:],
		What: fmt.Sprintf("has an unfinished move from %s to %s (%s)", move.Volumes[0].From, move.To, move.Phase),
		Why:  "The command that was moving it has stopped. No data is lost, but it takes space on both nodes, and its pod may be unable to start.",
	}
	if move.Running() {
		finding.Why = "A command is moving it now."
		finding.Fixes = []Fix{{Advice: "Wait for that command."}}
	}
	if move.Phase != journal.Aborting {
		finding.Fixes = append(finding.Fixes, Fix{Advice: "To finish the move:", Command: move.Command()})
	}
	if move.Phase != journal.Committed {
		finding.Fixes = append(finding.Fixes, Fix{Advice: "To put things back:", Command: move.Command("--abort")})
	}
	return finding
}

// explainOrphan does not offer to adopt what an abandoned move left, if that is not the latest data.
func (e *exam) explainOrphan(v *survey.Volume) Finding {
	finding := orphanFinding(v)
	if err := repair.Superseded(e.Survey, v); err != nil {
		finding.Why, finding.Affects = fmt.Sprintf("A move left it behind: %v.", err), nil
		finding.Fixes = []Fix{{Advice: "Delete it once the other copy is in use:", Command: shell.Berth("prune", v.ID)}}
	}
	return finding
}
