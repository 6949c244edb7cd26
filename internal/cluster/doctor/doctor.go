// Package doctor finds what is wrong with a cluster's node-local storage, whoever provides it,
// and says why and how to fix it. It changes nothing.
package doctor

import (
	"context"
	"path"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-csi/berth/internal/cluster/objects"
	"github.com/berth-csi/berth/internal/cluster/remote"
	"github.com/berth-csi/berth/internal/cluster/survey"
)

// Examine returns the findings, causes before their effects. The namespace is the survey's, and
// findings that do not concern it are left out, since they would rest on a part of the picture.
func Examine(ctx context.Context, cluster *remote.Cluster, picture *survey.Survey, namespace string) ([]Finding, error) {
	evidence, err := gather(ctx, cluster, namespace)
	if err != nil {
		return nil, err
	}
	e := &exam{
		Survey: picture, evidence: evidence, namespace: namespace,
		explained: map[Ref]bool{}, reached: map[string][]*survey.Node{}, published: map[string]map[string]int64{},
	}
	for _, check := range []func(){
		e.checkNodes,
		e.checkPools,
		e.checkSnapshotController,
		e.checkClasses,
		e.checkMoves,
		e.checkPVs,
		e.checkVolumes,
		e.checkClaims,
		e.checkPods,
		e.checkEvents,
		// These stop no volume from being made or mounted, so they must not pass for the cause of an event.
		e.checkFullness,
		e.checkResizes,
		e.checkWorkloads,
	} {
		check()
	}
	return e.findings, nil
}

type exam struct {
	*survey.Survey
	*evidence
	namespace string
	findings  []Finding
	// explained holds every object that a finding concerns.
	explained map[Ref]bool
	// reached and published are the caches of nodesOf and publishedRoom.
	reached   map[string][]*survey.Node
	published map[string]map[string]int64
}

func (e *exam) add(finding Finding) {
	if e.namespace != "" && !finding.Concerns(func(ref Ref) bool { return ref.Namespace == e.namespace }) {
		return
	}
	e.findings = append(e.findings, finding)
	e.explained[finding.Object] = true
	for _, ref := range finding.Affects {
		e.explained[ref] = true
	}
}

// nodesOf returns the nodes from which a PV can be used.
func (e *exam) nodesOf(pv *corev1.PersistentVolume) []*survey.Node {
	// Berth's label is absent until the driver registers, which is another finding than a lost node.
	if objects.IsBerth(pv) && objects.PinnedTo(pv) != "" {
		if node := e.Home(pv); node != nil {
			return []*survey.Node{node}
		}
		return nil
	}
	affinity := pv.Spec.NodeAffinity.String()
	nodes, known := e.reached[affinity]
	if !known {
		reaches := objects.Reach(pv)
		nodes = filter(e.Nodes, func(node *survey.Node) bool { return reaches(node.Node) })
		e.reached[affinity] = nodes
	}
	return nodes
}

// pinned reports whether a PV limits where its pod can run.
func pinned(pv *corev1.PersistentVolume) bool {
	return pv != nil && pv.Spec.NodeAffinity != nil && pv.Spec.NodeAffinity.Required != nil
}

// nodeLocal tells a node's own disk from a network disk that is pinned to a zone, and outlives its nodes.
func nodeLocal(pv *corev1.PersistentVolume) bool {
	if !pinned(pv) {
		return false
	}
	namesNode := func(rule corev1.NodeSelectorRequirement) bool {
		return slices.Contains([]string{"hostname", "node", "nodename", "metadata.name"}, path.Base(rule.Key))
	}
	return pv.Spec.Local != nil || pv.Spec.HostPath != nil || pv.Spec.CSI != nil && slices.Contains(localProvisioners, pv.Spec.CSI.Driver) ||
		slices.ContainsFunc(rulesOf(pv), namesNode)
}

func rulesOf(pv *corev1.PersistentVolume) (rules []corev1.NodeSelectorRequirement) {
	for _, term := range pv.Spec.NodeAffinity.Required.NodeSelectorTerms {
		rules = slices.Concat(rules, term.MatchExpressions, term.MatchFields)
	}
	return rules
}

func (e *exam) claimsBoundTo(pvs []*corev1.PersistentVolume) []Ref {
	var refs []Ref
	for _, pv := range pvs {
		refs = append(refs, ClaimRefs(e.BoundClaim(pv))...)
	}
	return refs
}

func filter[Item any](items []Item, keep func(Item) bool) []Item {
	var kept []Item
	for _, item := range items {
		if keep(item) {
			kept = append(kept, item)
		}
	}
	return kept
}

func groupBy[Key comparable, Item any](items []Item, keyOf func(Item) Key) map[Key][]Item {
	groups := map[Key][]Item{}
	for _, item := range items {
		key := keyOf(item)
		groups[key] = append(groups[key], item)
	}
	return groups
}
