package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/berth-csi/berth/internal/cli/terminal"
	"github.com/berth-csi/berth/internal/cluster/remote"
	"github.com/berth-csi/berth/internal/cluster/repair"
	"github.com/berth-csi/berth/internal/cluster/survey"
)

// consent holds the flags of a command that changes something.
type consent struct{ dryRun, yes bool }

func addConsentFlags(command *cobra.Command) *consent {
	c := &consent{}
	command.Flags().BoolVar(&c.dryRun, "dry-run", false, "Print the plan and change nothing")
	command.Flags().BoolVarP(&c.yes, "yes", "y", false, "Go ahead without asking")
	return c
}

// planner makes a plan from a survey of the whole cluster, and changes nothing.
type planner func(*remote.Cluster, *survey.Survey) (*repair.Plan, error)

// apply shows a plan, asks, and carries it out.
func (s *session) apply(ctx context.Context, c *consent, makePlan planner) error {
	plan, err := s.plan(ctx, makePlan)
	if err != nil {
		return err
	}
	s.show(plan)
	switch {
	case len(plan.Steps) == 0:
		return refusalsOf(plan)
	case c.dryRun:
		s.out.Linef(terminal.Plain, "Dry run: nothing was changed.")
		return refusalsOf(plan)
	case !c.yes:
		if !s.agreed() {
			return errors.New("nothing was changed: answer yes, or pass --yes, to go ahead")
		}
		// The question may have been on the screen for hours.
		shown := plan
		if plan, err = s.plan(ctx, makePlan); err != nil {
			return fmt.Errorf("nothing was changed: %w", err)
		}
		if !plan.SameSteps(shown) {
			return errors.New("nothing was changed, because the cluster is no longer as the plan found it: run the command again")
		}
	}
	for i, step := range plan.Steps {
		s.out.Linef(terminal.Plain, "[%d/%d] %s", i+1, len(plan.Steps), step.Description)
		if err := step.Do(ctx); err != nil {
			return fmt.Errorf("%w\nIt is safe to run the command again", err)
		}
	}
	s.out.Linef(terminal.Good, "Done.")
	return refusalsOf(plan)
}

func (s *session) plan(ctx context.Context, makePlan planner) (*repair.Plan, error) {
	cluster, picture, err := s.survey(ctx, "")
	if err != nil {
		return nil, err
	}
	return makePlan(cluster, picture)
}

func (s *session) show(plan *repair.Plan) {
	if len(plan.Steps) > 0 {
		s.out.Linef(terminal.Strong, "Plan:")
	} else if len(plan.Refusals) == 0 {
		s.out.Linef(terminal.Plain, "Nothing to do.")
	}
	for i, step := range plan.Steps {
		s.out.Linef(terminal.Plain, "%3d. %s", i+1, step.Description)
	}
	for _, refusal := range plan.Refusals {
		s.out.Linef(terminal.Bad, "Refused: %s", refusal)
	}
	for _, note := range plan.Notes {
		s.out.Linef(terminal.Warning, "Note: %s", note)
	}
}

func (s *session) agreed() bool {
	s.errOut.Prompt("Go ahead? [y/N]")
	// Input that ends or fails is an answer like any other.
	answer, _ := bufio.NewReader(s.streams.In).ReadString('\n')
	answer = strings.ToLower(strings.TrimSpace(answer))
	return answer == "y" || answer == "yes"
}

func refusalsOf(plan *repair.Plan) error {
	if len(plan.Refusals) > 0 {
		return fmt.Errorf("%d refused, for the reasons above", len(plan.Refusals))
	}
	return nil
}
