package doctor

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-csi/berth/internal/cluster/survey"
	"github.com/berth-csi/berth/internal/report"
	"github.com/berth-csi/berth/internal/shell"
	"github.com/berth-csi/berth/internal/volume"
)

func (e *exam) checkPools() {
	byHome := groupBy(filter(e.BerthPVs(), func(pv *corev1.PersistentVolume) bool { return !e.moved(pv) }), e.Home)
	for _, node := range e.Nodes {
		if node.Report == nil {
			continue
		}
		byPool := groupBy(byHome[node], func(pv *corev1.PersistentVolume) string {
			pool, _ := node.PoolOf(pv)
			return pool.Name
		})
		for _, pool := range node.Pools() {
			if finding := poolFinding(node, pool); finding != nil {
				finding.Object, finding.Affects = RefTo(Node, node), e.claimsBoundTo(byPool[pool.Name])
				e.add(*finding)
			}
		}
		unknown := groupBy(byPool[""], survey.PoolName)
		for _, name := range slices.Sorted(maps.Keys(unknown)) {
			e.add(Finding{
				Code: PVWithoutVolume, Object: RefTo(Node, node), Affects: e.claimsBoundTo(unknown[name]),
				What:  fmt.Sprintf("no longer has the pool %q that held PV %s", name, listNames(unknown[name])),
				Why:   "The node was reinstalled, the disk was replaced, or the pool was taken out of the chart's values.",
				Fixes: []Fix{{Advice: "Mount the old disk as one of the node's pools."}, releasePool(node, name)},
			})
		}
	}
}

func poolFinding(node *survey.Node, pool report.Pool) *Finding {
	switch {
	case survey.Missing(pool):
		fixes := []Fix{{Advice: fmt.Sprintf("Mount its disk so that %s is on it. The driver needs no restart.", pool.Path)}}
		if pool.ID != "" {
			fixes = append(fixes, releasePool(node, pool.Name))
		}
		return &Finding{Code: PoolMissing, What: fmt.Sprintf("is missing pool %q", pool.Name), Why: messages(pool.Problems), Fixes: fixes}
	case len(pool.Problems) > 0:
		return &Finding{
			Code: PoolUnhealthy, What: fmt.Sprintf("has trouble with pool %q", pool.Name), Why: messages(pool.Problems),
			Fixes: []Fix{{Advice: fmt.Sprintf("See to that at %s on the node. If the disk has errors, read `dmesg`, "+
				"then stop the node's pods, unmount the disk and check its filesystem.", pool.Path)}},
		}
	// Berth's own volumes fill a pool up to its headroom, and no further.
	case pool.Present && pool.Free < pool.Headroom/2:
		return &Finding{
			Code: PoolFull, What: fmt.Sprintf("has only %s left on the disk of pool %q", volume.FormatSize(pool.Free), pool.Name),
			Why: fmt.Sprintf("Berth leaves %s free there, so other files or volumes with no enforced size took it. "+
				"Directory volumes fail when the disk is full.", volume.FormatSize(pool.Headroom)),
			Fixes: []Fix{{Advice: "Grow the disk, or delete what has grown:", Command: shell.Berth("volumes", "-A", "--node", node.Name)}},
		}
	}
	return nil
}

func releasePool(node *survey.Node, pool string) Fix {
	return Fix{
		Advice:  "If the disk is gone for good, let its pods start again with empty volumes:",
		Command: shell.Berth("release", node.Name, "--pool", pool),
	}
}

func messages(problems []volume.Problem) string {
	sentences := make([]string, len(problems))
	for i, problem := range problems {
		sentences[i] = sentence(problem.Message)
	}
	return strings.Join(sentences, " ")
}
