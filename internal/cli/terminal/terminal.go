// Package terminal writes text that came from a cluster to a person's terminal, as text and nothing else.
package terminal

import (
	"fmt"
	"io"
	"math"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"k8s.io/cli-runtime/pkg/printers"
)

// Escape spells out every character that could move the cursor, start a line or reorder text.
func Escape(text string) string {
	var escaped strings.Builder
	for _, r := range text {
		if unicode.IsGraphic(r) {
			escaped.WriteRune(r)
		} else {
			escaped.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		}
	}
	return escaped.String()
}

// EscapeJSON escapes what an encoder leaves in, such as 8-bit control codes. The value stays the same.
func EscapeJSON(data []byte) []byte {
	var escaped []byte
	for _, r := range string(data) {
		if unicode.IsGraphic(r) || r == '\n' || r > math.MaxUint16 {
			escaped = utf8.AppendRune(escaped, r)
		} else {
			escaped = fmt.Appendf(escaped, `\u%04x`, r)
		}
	}
	return escaped
}

// Style is how text looks where there is colour.
type Style string

// The styles.
const (
	Plain   Style = ""
	Strong  Style = "1"
	Bad     Style = "31"
	Good    Style = "32"
	Warning Style = "33"
	Literal Style = "36"
)

// Writer escapes all that it writes, and uses colour only on a terminal that wants it.
type Writer struct {
	out    io.Writer
	colour bool
}

// New returns a Writer.
func New(out io.Writer) *Writer {
	return &Writer{out: out, colour: printers.AllowsColorOutput(out)}
}

// Linef writes one line.
func (w *Writer) Linef(style Style, format string, args ...any) {
	w.write(w.paint(style, Escape(fmt.Sprintf(format, args...))) + "\n")
}

// Block writes text that has lines of its own, each after the indent.
func (w *Writer) Block(style Style, indent, text string) {
	for line := range strings.Lines(text) {
		w.Linef(style, "%s%s", indent, strings.ReplaceAll(strings.TrimSuffix(line, "\n"), "\t", "    "))
	}
}

// Prompt writes a question, and leaves the cursor after it.
func (w *Writer) Prompt(question string) { w.write(w.paint(Strong, Escape(question)) + " ") }

func (w *Writer) paint(style Style, text string) string {
	if !w.colour || style == Plain {
		return text
	}
	return "\x1b[" + string(style) + "m" + text + "\x1b[0m"
}

// A terminal that fails leaves nowhere to say so.
func (w *Writer) write(text string) { _, _ = io.WriteString(w.out, text) }
