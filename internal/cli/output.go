package cli

import (
	"encoding/json"
	"errors"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"sigs.k8s.io/yaml"

	"github.com/berth-csi/berth/internal/cli/terminal"
)

// format is the value of --output.
type format string

const (
	formatWide format = "wide"
	formatJSON format = "json"
	formatYAML format = "yaml"
)

var formats = []string{string(formatWide), string(formatJSON), string(formatYAML)}

func addOutputFlag(command *cobra.Command) *format {
	f := new(format)
	command.Flags().VarP(f, "output", "o", "Output format: wide, json or yaml")
	cobra.CheckErr(command.RegisterFlagCompletionFunc("output", cobra.FixedCompletions(formats, cobra.ShellCompDirectiveNoFileComp)))
	return f
}

func (f *format) String() string { return string(*f) }
func (f *format) Type() string   { return "format" }

func (f *format) Set(text string) error {
	text = strings.ToLower(strings.TrimSpace(text))
	if !slices.Contains(formats, text) {
		return errors.New("use wide, json or yaml")
	}
	*f = format(text)
	return nil
}

func (f *format) forPrograms() bool { return *f == formatJSON || *f == formatYAML }

// printItems writes a list as JSON or YAML.
func printItems[Item any](s *session, f format, items []Item) error {
	data, err := json.MarshalIndent(map[string][]Item{"items": append([]Item{}, items...)}, "", "    ")
	if err != nil {
		return err
	}
	data = append(terminal.EscapeJSON(data), '\n')
	if f == formatYAML {
		if data, err = yaml.JSONToYAML(data); err != nil {
			return err
		}
	}
	_, err = s.streams.Out.Write(data)
	return err
}

// column is one column of a table of rows.
type column[Row any] struct {
	heading string
	// wide columns are shown only with -o wide.
	wide  bool
	text  func(Row) string
	style func(Row) terminal.Style
}

// printRows writes rows in the format that the user chose.
func printRows[Row any](s *session, f format, columns []column[Row], rows []Row) error {
	if f.forPrograms() {
		return printItems(s, f, rows)
	}
	if len(rows) == 0 {
		return nil
	}
	table := make([][]terminal.Cell, 1+len(rows))
	for _, column := range columns {
		if column.wide && f != formatWide {
			continue
		}
		table[0] = append(table[0], terminal.Cell{Text: column.heading})
		for i, row := range rows {
			cell := terminal.Cell{Text: column.text(row)}
			if column.style != nil {
				cell.Style = column.style(row)
			}
			table[1+i] = append(table[1+i], cell)
		}
	}
	s.out.Table(table)
	return nil
}
