package cli

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/berth-csi/berth/internal/cli/terminal"
	"github.com/berth-csi/berth/internal/cluster/survey"
	"github.com/berth-csi/berth/internal/report"
	"github.com/berth-csi/berth/internal/volume"
)

// poolRow is one pool, or a node that did not answer.
type poolRow struct {
	Node    string      `json:"node"`
	Version string      `json:"version,omitempty"`
	Health  health      `json:"health"`
	Error   string      `json:"error,omitempty"`
	Pool    report.Pool `json:"pool,omitzero"`
}

func statusCommand(s *session) *cobra.Command {
	command := &cobra.Command{
		Use:   "status",
		Short: "Show each node's pools, their space and their health",
		Long: `Show each node's pools, their space and their health.

SIZE and USED are those of the pool's whole filesystem. PROMISED is reserved and not yet written.
FREE is the largest volume that fits now. In the bar, # is used and + is promised.`,
		Example: `  kubectl berth status

  # With paths, filesystems, headroom and counts
  kubectl berth status -o wide`,
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	output := addOutputFlag(command)
	command.RunE = func(command *cobra.Command, _ []string) error {
		cluster, err := s.connect()
		if err != nil {
			return err
		}
		nodes, err := survey.Nodes(command.Context(), cluster, s.nodeTimeout)
		if err != nil {
			return err
		}
		nodes = slices.DeleteFunc(nodes, func(node *survey.Node) bool { return node.Driver == nil })
		if len(nodes) == 0 {
			s.errOut.Linef(terminal.Plain, "No node runs Berth's driver.")
		}
		defer s.warnOfSilence(nodes)
		return printRows(s, *output, poolColumns(), poolRows(nodes))
	}
	return command
}

func poolRows(nodes []*survey.Node) []poolRow {
	var rows []poolRow
	for _, node := range nodes {
		if node.Report == nil {
			rows = append(rows, poolRow{Node: node.Name, Health: unreachable, Error: node.Silence.Error()})
		}
		for _, pool := range node.Pools() {
			row := poolRow{Node: node.Name, Version: node.Report.Version, Health: healthOf(pool.Problems), Pool: pool}
			if row.Health == healthy && !node.Report.Registered {
				row.Health = unregistered
			}
			rows = append(rows, row)
		}
	}
	return rows
}

func poolColumns() []column[poolRow] {
	measured := func(text func(report.Pool) string) func(poolRow) string {
		return func(row poolRow) string {
			if row.Pool.Size <= 0 {
				return ""
			}
			return text(row.Pool)
		}
	}
	return []column[poolRow]{
		{heading: "NODE", text: func(r poolRow) string { return r.Node }},
		{heading: "POOL", text: func(r poolRow) string { return r.Pool.Name }},
		{heading: "USAGE", text: measured(usageBar)},
		{heading: "SIZE", text: measured(func(p report.Pool) string { return volume.FormatSize(p.Size) })},
		{heading: "PROMISED", text: measured(func(p report.Pool) string { return volume.FormatSize(p.Promised) })},
		{heading: "USED", text: measured(func(p report.Pool) string { return volume.FormatSize(p.Used) })},
		{heading: "FREE", text: measured(func(p report.Pool) string { return volume.FormatSize(p.Available) })},
		{heading: "HEALTH", text: func(r poolRow) string { return string(r.Health) }, style: func(r poolRow) terminal.Style { return r.Health.style() }},
		{heading: "HEADROOM", wide: true, text: measured(func(p report.Pool) string { return volume.FormatSize(p.Headroom) })},
		{heading: "PROVISIONED", wide: true, text: measured(func(p report.Pool) string { return volume.FormatSize(p.Provisioned) })},
		{heading: "VOLUMES", wide: true, text: measured(func(p report.Pool) string { return strconv.Itoa(p.Volumes) })},
		{heading: "SNAPSHOTS", wide: true, text: measured(func(p report.Pool) string { return strconv.Itoa(p.Snapshots) })},
		{heading: "FILESYSTEM", wide: true, text: func(r poolRow) string { return r.Pool.Filesystem }},
		{heading: "PATH", wide: true, text: func(r poolRow) string { return r.Pool.Path }},
		{heading: "VERSION", wide: true, text: func(r poolRow) string { return r.Version }},
	}
}

func usageBar(pool report.Pool) string {
	const width = 20
	share := func(bytes int64) float64 { return min(max(float64(bytes)/float64(pool.Size), 0), 1) }
	used, taken := share(pool.Used), share(pool.Used+max(pool.Promised, 0))
	usedCells, takenCells := int(used*width+0.5), int(taken*width+0.5)
	bar := strings.Repeat("#", usedCells) + strings.Repeat("+", takenCells-usedCells) + strings.Repeat(".", width-takenCells)
	return fmt.Sprintf("[%s] %3.0f%%", bar, 100*taken)
}
