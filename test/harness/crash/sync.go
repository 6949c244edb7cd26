package crash

import (
	"fmt"
	"path/filepath"
	"regexp"
	"strings"
	"sync"

	"github.com/berth-csi/berth/test/harness/driver"
	"github.com/berth-csi/berth/test/harness/gate"
)

var varying = regexp.MustCompile(`[0-9a-f]{12,}|loop[0-9]+`)

// syncNames tells Berth's syncs apart by what can be seen from outside, while one tenant is at work.
type syncNames struct {
	mu       sync.Mutex
	action   Action
	previous string
}

func (s *syncNames) begin(action Action) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.action, s.previous = action, "nothing"
}

func (s *syncNames) next(call gate.Call, file string) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	name := fmt.Sprintf("%s: %s %s after %s", s.action, call, file, s.previous)
	s.previous = file
	return name
}

// omits reports whether the step is a sync of Berth's own that Omit wants left out.
func (n *Node) omits(step gate.Step) bool {
	if n.Omit == nil || !step.Call.IsSync() || step.Program != filepath.Base(driver.Binary(n.t)) {
		return false
	}
	file := strings.NewReplacer(n.PoolDisk.Path+"/", "", n.StateDisk.Path+"/", "").Replace(step.Path)
	return n.Omit(n.syncs.next(step.Call, varying.ReplaceAllString(file, "ID")))
}
