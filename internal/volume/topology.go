package volume

import (
	"regexp"
	"strings"
)

// The names by which Kubernetes knows Berth.
const (
	DriverName  = "csi.berth.local"
	TopologyKey = "topology.berth.local/node"
)

const maxLabelBytes = 63

var (
	labelValue     = regexp.MustCompile(`^[A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?$`)
	notInLabelName = regexp.MustCompile(`[^A-Za-z0-9]+`)
)

// TopologyValue returns the label value that stands for a node: its name where that is a valid
// value, and otherwise the start of the name with a digest of the whole.
func TopologyValue(node string) string {
	if isLabelValue(node) {
		return node
	}
	suffix := "-" + string(KeyOf(node))[:16]
	start := notInLabelName.ReplaceAllString(node, "-")
	start = start[:min(len(start), maxLabelBytes-len(suffix))]
	return strings.TrimLeft(strings.TrimRight(start, "-")+suffix, "-")
}

func isLabelValue(text string) bool {
	return len(text) <= maxLabelBytes && labelValue.MatchString(text)
}
