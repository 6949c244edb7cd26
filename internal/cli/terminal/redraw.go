package terminal

import "k8s.io/cli-runtime/pkg/printers"

// Redraw replaces the line that the cursor is on. Where that is not possible it writes nothing, and reports false.
func (w *Writer) Redraw(line string) bool {
	if !printers.IsTerminal(w.out) {
		return false
	}
	w.write("\r" + Escape(line) + "\x1b[K")
	return true
}
