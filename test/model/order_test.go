package model_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"google.golang.org/grpc/codes"
)

// An outcome is a call with the code that the driver answered.
type outcome struct {
	call
	code codes.Code
}

// explain returns each model that results from some order of the calls in which all get their answers.
func explain(before model, outcomes []outcome) (after []model) {
	if len(outcomes) == 0 {
		return []model{before}
	}
	for i, first := range outcomes {
		next := before
		if first.apply(&next) != first.code {
			continue
		}
		for _, m := range explain(next, slices.Delete(slices.Clone(outcomes), i, i+1)) {
			if !slices.Contains(after, m) {
				after = append(after, m)
			}
		}
	}
	return after
}

// withoutAborted drops the calls that were turned away for a rival, and so must have had no effect.
// An abort with no rival stays, and no order explains it.
func withoutAborted(outcomes []outcome) (rest []outcome) {
	for i, o := range outcomes {
		others := slices.Delete(slices.Clone(outcomes), i, i+1)
		if o.code != codes.Aborted || !slices.ContainsFunc(others, func(other outcome) bool { return o.meets(other.call) }) {
			rest = append(rest, o)
		}
	}
	return rest
}

func TestOnlyAnswersThatSomeOrderGivesAreExplained(t *testing.T) {
	before := model{volumes: [volumeNames]item{{size: 1}}}
	stage := call{touches: []origin{{fromVolume, 0}}, apply: func(m *model) codes.Code { return m.volumes[0].stage() }}
	remove := call{touches: stage.touches, apply: func(m *model) codes.Code { return m.volumes[0].delete() }}

	assert.Equal(t, []model{{}}, explain(before, []outcome{{stage, codes.NotFound}, {remove, codes.OK}}))
	assert.Equal(t, []model{{}}, explain(before, withoutAborted([]outcome{{stage, codes.Aborted}, {remove, codes.OK}})))
	assert.Empty(t, explain(before, []outcome{{stage, codes.OK}, {remove, codes.OK}}))
	assert.Empty(t, explain(before, withoutAborted([]outcome{{stage, codes.Aborted}})))
}
