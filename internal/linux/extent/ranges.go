package extent

import "iter"

// Range is a run of bytes in a file.
type Range struct{ Start, Length int64 }

// Ranges are in order, and do not overlap.
type Ranges []Range

// Bytes is their total length.
func (all Ranges) Bytes() (sum int64) {
	for _, r := range all {
		sum += r.Length
	}
	return sum
}

// First returns as much of them as makes up bytes.
func (all Ranges) First(bytes int64) (first Ranges) {
	for _, r := range all {
		if bytes == 0 {
			break
		}
		r.Length = min(r.Length, bytes)
		first, bytes = append(first, r), bytes-r.Length
	}
	return first
}

// Sample returns about that many of their bytes, in pieces from all over them.
func (all Ranges) Sample(bytes int64) (sample Ranges) {
	share := float64(bytes) / float64(all.Bytes())
	var seen, taken int64
	for piece := range all.Pieces(chunkBytes) {
		if seen += piece.Length; float64(taken) < share*float64(seen) {
			sample, taken = append(sample, piece), taken+piece.Length
		}
	}
	return sample.First(bytes)
}

// Pieces cuts them into ranges of at most that many bytes.
func (all Ranges) Pieces(bytes int64) iter.Seq[Range] {
	return func(yield func(Range) bool) {
		for _, r := range all {
			for at, end := r.Start, r.Start+r.Length; at < end; at += bytes {
				if !yield(Range{at, min(bytes, end-at)}) {
					return
				}
			}
		}
	}
}

// Before returns as much of them as lies before an offset.
func (all Ranges) Before(end int64) (before Ranges) {
	for _, r := range all {
		if r.Start < end {
			before = append(before, Range{r.Start, min(r.Length, end-r.Start)})
		}
	}
	return before
}

// Without returns the parts of them that the others do not cover.
func (all Ranges) Without(others Ranges) (rest Ranges) {
	for _, r := range all {
		at, end := r.Start, r.Start+r.Length
		for ; len(others) > 0 && others[0].Start < end; others = others[1:] {
			other := others[0]
			if other.Start > at {
				rest = append(rest, Range{at, other.Start - at})
			}
			// One that reaches past the end may cover the next range too.
			if at = max(at, other.Start+other.Length); at > end {
				break
			}
		}
		if at < end {
			rest = append(rest, Range{at, end - at})
		}
	}
	return rest
}
