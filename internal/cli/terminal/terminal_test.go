package terminal_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-csi/berth/internal/cli/terminal"
)

const (
	hostile = "é\x1b[2J\r\n\b\u009b\u202e"
	spelt   = `é\x1b[2J\r\n\b\u009b\u202e`
)

func TestTextCannotControlTheTerminal(t *testing.T) {
	var out strings.Builder
	w := terminal.New(&out)
	w.Linef(terminal.Bad, "%s", hostile)
	w.Table([][]terminal.Cell{{{Text: hostile, Style: terminal.Good}}})
	w.Block(terminal.Literal, "> ", "one\x1b\ntwo\n")
	w.Prompt(hostile)
	assert.Equal(t, spelt+"\n"+spelt+"\n> one\\x1b\n> two\n"+spelt+" ", out.String())
}

func TestEscapedJSONKeepsItsValue(t *testing.T) {
	data, err := json.Marshal(hostile + "🙂")
	require.NoError(t, err)
	escaped := terminal.EscapeJSON(data)
	assert.Equal(t, string(escaped), terminal.Escape(string(escaped)))
	var value string
	require.NoError(t, json.Unmarshal(escaped, &value))
	assert.Equal(t, hostile+"🙂", value)
}

func TestColumnsLineUpAfterEscaping(t *testing.T) {
	var out strings.Builder
	terminal.New(&out).Table([][]terminal.Cell{{{Text: "A"}, {Text: "B"}}, {{Text: "é\t"}, {}}})
	assert.Equal(t, "A     B\né\\t   -\n", out.String())
}
