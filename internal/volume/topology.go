package volume

import (
	"regexp"
	"strconv"
	"strings"
)

// The names by which Kubernetes knows Berth.
const (
	DriverName  = "csi.berth.local"
	TopologyKey = "topology.berth.local/node"
)

const (
	maxLabelBytes = 63
	// What a dash and the digest leave.
	keptBytes = 47
)

var (
	labelValue = regexp.MustCompile(`^[A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?$`)
	notInLabel = regexp.MustCompile(`[^-A-Za-z0-9_.]`)
)

// TopologyValue returns the label value that stands for a node: its name where that is a valid
// value, and otherwise the start of the name with a digest of the whole.
func TopologyValue(node string) string {
	if isLabelValue(node) {
		return node
	}
	start := notInLabel.ReplaceAllString(node, "-")
	return strings.TrimLeft(start[:min(len(start), keptBytes)]+"-"+strconv.FormatInt(nameDigest(node), 10), "-_.")
}

// nameDigest is plain arithmetic because the chart's admission policy repeats it in CEL, which has
// no hash function. Nodes do not choose their names, so it need only keep them apart by chance.
func nameDigest(name string) (sum int64) {
	for i := range len(name) {
		mixed := (int64(i)*256 + int64(name[i])) * 2654435761 % 2147483647
		mixed = mixed * mixed % 2147483629
		sum += mixed * mixed % 999999999989
	}
	return sum % 1e15
}

func isLabelValue(text string) bool {
	return len(text) <= maxLabelBytes && labelValue.MatchString(text)
}
