package cli

import (
	"strings"

	"github.com/berth-csi/berth/internal/cli/terminal"
	"github.com/berth-csi/berth/internal/cluster/survey"
	"github.com/berth-csi/berth/internal/volume"
)

// health is the last column of a table: one of these, or the reasons that a driver gives.
type health string

const (
	healthy      health = "Healthy"
	unreachable  health = "Unreachable"
	unregistered health = "Unregistered"
	nodeGone     health = "NodeGone"
	noVolume     health = "NoVolume"
	noPV         health = "NoPV"
	diskMoved    health = "DiskMoved"
	changing     health = "Changing"
)

func healthOf(problems []volume.Problem) health {
	if len(problems) == 0 {
		return healthy
	}
	reasons := make([]string, len(problems))
	for i, problem := range problems {
		reasons[i] = string(problem.Reason)
	}
	return health(strings.Join(reasons, ","))
}

func (h health) style() terminal.Style {
	switch h {
	case healthy:
		return terminal.Good
	case changing, noPV:
		return terminal.Warning
	default:
		return terminal.Bad
	}
}

func (s *session) warnOfSilence(nodes []*survey.Node) {
	for _, node := range nodes {
		if node.Driver != nil && node.Report == nil {
			s.errOut.Linef(terminal.Warning, "%s is unreachable: %v", node.Name, node.Silence)
		}
	}
}
