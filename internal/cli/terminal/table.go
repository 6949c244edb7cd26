package terminal

import (
	"cmp"
	"strings"
	"unicode/utf8"
)

const columnGap = 3

// Cell is one value in a table.
type Cell struct {
	Text  string
	Style Style
}

// Table writes rows in aligned columns, with a dash for an empty cell.
// A tabwriter would count colour codes as width.
func (w *Writer) Table(rows [][]Cell) {
	textOf := func(cell Cell) string { return Escape(cmp.Or(cell.Text, "-")) }
	widths := map[int]int{}
	for _, row := range rows {
		for column, cell := range row {
			widths[column] = max(widths[column], utf8.RuneCountInString(textOf(cell)))
		}
	}
	for _, row := range rows {
		var line strings.Builder
		for column, cell := range row {
			text := textOf(cell)
			line.WriteString(w.paint(cell.Style, text))
			line.WriteString(strings.Repeat(" ", widths[column]-utf8.RuneCountInString(text)+columnGap))
		}
		w.write(strings.TrimRight(line.String(), " ") + "\n")
	}
}
