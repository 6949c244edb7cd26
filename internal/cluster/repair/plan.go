// Package repair plans and makes the kubectl plugin's changes to a cluster. Planning changes
// nothing, and a plan that was cut short is finished by planning again.
package repair

import (
	"context"
	"fmt"
	"slices"
)

// Step is one change.
type Step struct {
	// Description is an imperative that names every object the step touches.
	Description string
	Do          func(context.Context) error
}

// Plan is a list of changes, to be shown before they are made.
type Plan struct {
	Steps []Step
	// Notes are what the user should know before agreeing.
	Notes []string
	// Refusals say what was asked for and is left out, each with its remedy.
	Refusals []string
}

// Add appends a step.
func (p *Plan) Add(do func(context.Context) error, format string, args ...any) {
	p.Steps = append(p.Steps, Step{Description: fmt.Sprintf(format, args...), Do: do})
}

// Note appends a note, unless the plan has it already.
func (p *Plan) Note(format string, args ...any) {
	if note := fmt.Sprintf(format, args...); !slices.Contains(p.Notes, note) {
		p.Notes = append(p.Notes, note)
	}
}

// Refuse appends a refusal.
func (p *Plan) Refuse(format string, args ...any) {
	p.Refusals = append(p.Refusals, fmt.Sprintf(format, args...))
}

// SameSteps reports whether agreeing to one plan is agreeing to the other.
func (p *Plan) SameSteps(other *Plan) bool {
	return slices.EqualFunc(p.Steps, other.Steps, func(a, b Step) bool { return a.Description == b.Description })
}
