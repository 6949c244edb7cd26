package figure

import (
	"fmt"
	"io"
	"math"
	"strings"
)

// Target is a bound on a sample's median.
type Target struct {
	bound float64
	// ceiling is set if less is better.
	ceiling bool
}

// AtLeast is met by the bound and by anything above it.
func AtLeast(bound float64) Target { return Target{bound: bound} }

// AtMost is met by the bound and by anything below it.
func AtMost(bound float64) Target { return Target{bound: bound, ceiling: true} }

func (t Target) String() string {
	if t.ceiling {
		return fmt.Sprintf("at most %g", t.bound)
	}
	return fmt.Sprintf("at least %g", t.bound)
}

func (t Target) worse(value, than float64) bool {
	if t.ceiling {
		return value > than
	}
	return value < than
}

func (t Target) verdict(sample Sample) string {
	switch {
	case math.IsNaN(sample.Median()):
		return "not measured"
	case t.worse(sample.Median(), t.bound):
		return "**missed**"
	}
	return "met"
}

// Report writes Markdown. Rows go out as they come, so a run that is cut short keeps what it measured.
type Report struct {
	Out      io.Writer
	verdicts [][]string
}

// Say writes a paragraph.
func (r *Report) Say(format string, args ...any) { fmt.Fprintf(r.Out, "\n"+format+"\n", args...) }

// Table begins a table.
func (r *Report) Table(headings ...string) {
	fmt.Fprintln(r.Out)
	r.line(headings)
	fmt.Fprintln(r.Out, strings.Repeat("|---", len(headings))+"|")
}

// Row adds a row to the last table.
func (r *Report) Row(name string, samples ...Sample) {
	cells := []string{name}
	for _, sample := range samples {
		cells = append(cells, sample.String())
	}
	r.line(cells)
}

func (r *Report) line(cells []string) { fmt.Fprintln(r.Out, "|", strings.Join(cells, " | "), "|") }

// Judge keeps a verdict for Conclude.
func (r *Report) Judge(work string, sample Sample, target Target) {
	r.verdicts = append(r.verdicts, []string{work, target.String(), sample.String(), target.verdict(sample)})
}

// JudgeWorst holds every sample of a series to one target, and keeps the verdict on the worst.
func (r *Report) JudgeWorst(work string, series *Series, target Target) {
	worst := series.Names[0]
	for _, name := range series.Names {
		if target.worse(series.Of(name).Median(), series.Of(worst).Median()) {
			worst = name
		}
	}
	r.Judge(work+" (worst: "+worst+")", series.Of(worst), target)
}

// Conclude writes the table of verdicts.
func (r *Report) Conclude() {
	r.Say("## Targets")
	r.Table("Work", "Target", "Measured", "Verdict")
	for _, verdict := range r.verdicts {
		r.line(verdict)
	}
}
