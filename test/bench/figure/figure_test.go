package figure_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/berth-csi/berth/test/bench/figure"
)

func TestSampleShowsItsMedianAndRange(t *testing.T) {
	assert.Equal(t, "2.50 (1.00 to 400)", figure.Sample{400, 1, 3, 2}.String())
	assert.Equal(t, "12.3", figure.Sample{12.34}.String())
	assert.Equal(t, "not measured", figure.Sample{}.String())
}

func TestRatiosPairTheRounds(t *testing.T) {
	assert.Equal(t, figure.Sample{2, 2, 3}, figure.Sample{2, 200, 30}.Over(figure.Sample{1, 100, 10}))
}

func TestEachContenderBeginsARound(t *testing.T) {
	var order string
	figure.Interleave(3, []string{"a", "b", "c"}, func(name string) { order += name })
	assert.Equal(t, "abcbcacab", order)
}

func TestVerdictsGoByTheMedianAndTheWorstOfASeries(t *testing.T) {
	var out strings.Builder
	var calls figure.Series
	calls.Add("create", 1.1)
	calls.Add("delete", 1.3)
	report := figure.Report{Out: &out}
	report.Judge("level", figure.Sample{1, 2, 9}, figure.AtLeast(2))
	report.Judge("lucky once", figure.Sample{1, 1, 9}, figure.AtLeast(2))
	report.Judge("no peer", figure.Sample{5}.Over(nil), figure.AtMost(2))
	report.JudgeWorst("cost", &calls, figure.AtMost(1.2))
	report.JudgeWorst("speed", &calls, figure.AtLeast(1))
	report.Conclude()

	assert.Contains(t, out.String(), `
| level | at least 2 | 2.00 (1.00 to 9.00) | met |
| lucky once | at least 2 | 1.00 (1.00 to 9.00) | **missed** |
| no peer | at most 2 | not measured | not measured |
| cost (worst: delete) | at most 1.2 | 1.30 | **missed** |
| speed (worst: create) | at least 1 | 1.10 | met |
`)
}
