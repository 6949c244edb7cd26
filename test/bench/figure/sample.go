// Package figure turns repeated measurements into medians, ratios and tables, and judges them against targets.
package figure

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"time"
)

// Sample holds one measurement for each round, in the order of the rounds.
type Sample []float64

// Add appends a round's measurement.
func (s *Sample) Add(value float64) { *s = append(*s, value) }

// Quantile interpolates between the two nearest measurements. That of an empty sample is NaN.
func (s Sample) Quantile(q float64) float64 {
	if len(s) == 0 {
		return math.NaN()
	}
	sorted := slices.Sorted(slices.Values(s))
	below, share := math.Modf(q * float64(len(s)-1))
	return sorted[int(below)]*(1-share) + sorted[min(int(below)+1, len(s)-1)]*share
}

// Median is the middle measurement.
func (s Sample) Median() float64 { return s.Quantile(0.5) }

// Over divides round by round, so that what slowed a whole round cancels out.
func (s Sample) Over(other Sample) Sample {
	var ratios Sample
	for i := range min(len(s), len(other)) {
		ratios.Add(s[i] / other[i])
	}
	return ratios
}

// String gives the median, then the least and the greatest.
func (s Sample) String() string {
	switch len(s) {
	case 0:
		return "not measured"
	case 1:
		return Number(s[0])
	}
	return fmt.Sprintf("%s (%s to %s)", Number(s.Median()), Number(slices.Min(s)), Number(slices.Max(s)))
}

// Number writes a value with no more digits than a measurement deserves.
func Number(value float64) string {
	decimals := 2
	if size := math.Abs(value); size >= 100 {
		decimals = 0
	} else if size >= 10 {
		decimals = 1
	}
	return strconv.FormatFloat(value, 'f', decimals, 64)
}

// Milliseconds returns how long work takes.
func Milliseconds(work func()) float64 {
	start := time.Now()
	work()
	return time.Since(start).Seconds() * 1000
}

// Interleave measures each contender once a round. Each round begins with a different one.
func Interleave[Contender any](rounds int, contenders []Contender, measure func(Contender)) {
	for round := range rounds {
		for i := range contenders {
			measure(contenders[(round+i)%len(contenders)])
		}
	}
}

// Series are samples by name, in the order in which the names first came.
type Series struct {
	Names   []string
	samples map[string]Sample
}

// Add appends measurements to the sample of that name.
func (s *Series) Add(name string, values ...float64) {
	if s.samples == nil {
		s.samples = map[string]Sample{}
	}
	if _, known := s.samples[name]; !known {
		s.Names = append(s.Names, name)
	}
	s.samples[name] = append(s.samples[name], values...)
}

// Of returns the sample of that name, which is empty if there is none.
func (s *Series) Of(name string) Sample { return s.samples[name] }
