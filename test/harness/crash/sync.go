package crash

import (
	"path/filepath"
	"regexp"
	"strings"

	"github.com/berth-csi/berth/test/harness/driver"
	"github.com/berth-csi/berth/test/harness/gate"
)

// Sync names one of Berth's syncs by what can be seen from outside.
type Sync struct {
	// During is meaningful while only one tenant is at work.
	During Action
	Call   gate.Call
	// File is a path from the top of its disk, with * for the parts that vary.
	File string
}

var varying = regexp.MustCompile(`[0-9a-f]{12,}|loop[0-9]+`)

func (n *Node) syncOf(step gate.Step) (_ Sync, isBerths bool) {
	if !step.Call.IsSync() || step.Program != filepath.Base(driver.Binary(n.t)) {
		return Sync{}, false
	}
	file := strings.NewReplacer(n.PoolDisk.Path, "pool disk", n.StateDisk.Path, "state disk", n.PodsDir(), "pods").Replace(step.Path)
	during, _ := n.doing.Load().(Action)
	return Sync{During: during, Call: step.Call, File: varying.ReplaceAllString(file, "*")}, true
}
