package move

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/component-helpers/resource"

	"github.com/berth-csi/berth/internal/cluster/objects"
	"github.com/berth-csi/berth/internal/cluster/remote"
	"github.com/berth-csi/berth/internal/cluster/survey"
)

// A forecast is the cluster as it will be after the moves planned so far. It stands in for the scheduler,
// which cannot be asked: it knows selectors, taints, requests, pods' affinities and spread constraints.
type forecast struct {
	nodes []*survey.Node
	// on has the node of each pod that takes up one.
	on         map[*corev1.Pod]*survey.Node
	namespaces map[string]labels.Set
	// taken is the space given away on each disk of each node.
	taken map[*survey.Node]map[string]int64
}

func newForecast(ctx context.Context, cluster *remote.Cluster, picture *survey.Survey) (*forecast, error) {
	f := &forecast{nodes: picture.Nodes, on: map[*corev1.Pod]*survey.Node{}, namespaces: map[string]labels.Set{}, taken: map[*survey.Node]map[string]int64{}}
	pods, err := survey.List[*corev1.Pod](ctx, cluster.CoreV1().Pods("").List, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	for _, pod := range pods {
		if node := picture.Node(pod.Spec.NodeName); node != nil && !objects.PodFinished(pod) && pod.DeletionTimestamp == nil {
			f.on[pod] = node
		}
	}
	namespaces, err := survey.List[*corev1.Namespace](ctx, cluster.CoreV1().Namespaces().List, metav1.ListOptions{})
	for _, namespace := range namespaces {
		f.namespaces[namespace.Name] = namespace.Labels
	}
	return f, err
}

func (f *forecast) settle(g *group, place *placement) {
	f.taken[place.node] = place.taken
	f.remove(g.pods)
	for _, pod := range g.returning() {
		f.on[pod] = place.node
	}
}

func (f *forecast) remove(gone []*corev1.Pod) {
	maps.DeleteFunc(f.on, func(pod *corev1.Pod, _ *survey.Node) bool {
		return slices.ContainsFunc(gone, func(other *corev1.Pod) bool { return other.UID == pod.UID })
	})
}

// admits returns what keeps pods off a node once others are gone, to follow the node's name.
func (f *forecast) admits(pods, gone []*corev1.Pod, node *survey.Node) error {
	trial := *f
	trial.on = maps.Clone(f.on)
	trial.remove(gone)
	for _, pod := range pods {
		if pod.Spec.NodeName == node.Name {
			trial.on[pod] = node
			continue
		}
		if obstacles := objects.Obstacles(pod, node.Node); len(obstacles) > 0 {
			return errors.New(obstacles[0].String())
		}
		for _, check := range []func(*corev1.Pod, *survey.Node) error{checkNodeName, trial.checkRequests, trial.checkAffinities, trial.checkSpread} {
			if err := check(pod, node); err != nil {
				return err
			}
		}
		trial.on[pod] = node
	}
	return nil
}

// checkNodeName finds a template that names its node: the scheduler's binding leaves no managed field.
func checkNodeName(pod *corev1.Pod, _ *survey.Node) error {
	for _, entry := range pod.ManagedFields {
		if entry.FieldsV1 != nil && bytes.Contains(entry.FieldsV1.GetRawBytes(), []byte(`"f:nodeName"`)) {
			return fmt.Errorf("is not the nodeName in the template of pod %s", pod.Name)
		}
	}
	return nil
}

func (f *forecast) checkRequests(pod *corev1.Pod, node *survey.Node) error {
	left, pods := node.Status.Allocatable.DeepCopy(), int64(1)
	for other, at := range f.on {
		if at != node {
			continue
		}
		pods++
		for name, used := range resource.PodRequests(other, resource.PodResourcesOptions{}) {
			if amount, has := left[name]; has {
				amount.Sub(used)
				left[name] = amount
			}
		}
	}
	if pods > node.Status.Allocatable.Pods().Value() {
		return errors.New("runs as many pods as it may")
	}
	for name, wanted := range resource.PodRequests(pod, resource.PodResourcesOptions{}) {
		if !wanted.IsZero() && wanted.Cmp(left[name]) > 0 {
			return fmt.Errorf("has too little %s left for pod %s", name, pod.Name)
		}
	}
	return nil
}

func (f *forecast) checkAffinities(pod *corev1.Pod, node *survey.Node) error {
	for other, at := range f.on {
		if f.repels(pod, other, node, at) || f.repels(other, pod, node, at) {
			return fmt.Errorf("is kept from pod %s by anti-affinity with pod %s", pod.Name, survey.NameOf(other))
		}
	}
	if pod.Spec.Affinity == nil || pod.Spec.Affinity.PodAffinity == nil {
		return nil
	}
	for _, term := range pod.Spec.Affinity.PodAffinity.RequiredDuringSchedulingIgnoredDuringExecution {
		var anywhere, near bool
		for other, at := range f.on {
			if f.selects(pod, term, other) {
				anywhere, near = true, near || together(term.TopologyKey, node, at)
			}
		}
		// The first of a set of pods that attract each other may go anywhere.
		if !near && (anywhere || !f.selects(pod, term, pod)) {
			return fmt.Errorf("has none of the pods that the affinity of pod %s requires", pod.Name)
		}
	}
	return nil
}

func (f *forecast) repels(pod, other *corev1.Pod, a, b *survey.Node) bool {
	return pod.Spec.Affinity != nil && pod.Spec.Affinity.PodAntiAffinity != nil &&
		slices.ContainsFunc(pod.Spec.Affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution, func(term corev1.PodAffinityTerm) bool {
			return together(term.TopologyKey, a, b) && f.selects(pod, term, other)
		})
}

func (f *forecast) selects(pod *corev1.Pod, term corev1.PodAffinityTerm, other *corev1.Pod) bool {
	inScope := slices.Contains(term.Namespaces, other.Namespace) || matches(term.NamespaceSelector, f.namespaces[other.Namespace]) ||
		len(term.Namespaces) == 0 && term.NamespaceSelector == nil && other.Namespace == pod.Namespace
	return inScope && matches(term.LabelSelector, other.Labels)
}

func matches(selector *metav1.LabelSelector, set labels.Set) bool {
	parsed, err := metav1.LabelSelectorAsSelector(selector)
	return err == nil && parsed.Matches(set)
}

func together(key string, a, b *survey.Node) bool {
	value, has := a.Labels[key]
	other, otherHas := b.Labels[key]
	return has && otherHas && value == other
}

func (f *forecast) checkSpread(pod *corev1.Pod, node *survey.Node) error {
	for _, rule := range pod.Spec.TopologySpreadConstraints {
		if rule.WhenUnsatisfiable != corev1.DoNotSchedule {
			continue
		}
		counts, least := f.countByDomain(pod, rule), 0
		if len(counts) > 0 && (rule.MinDomains == nil || len(counts) >= int(*rule.MinDomains)) {
			least = slices.Min(slices.Collect(maps.Values(counts)))
		}
		domain, has := node.Labels[rule.TopologyKey]
		if matches(rule.LabelSelector, pod.Labels) {
			counts[domain]++
		}
		if !has || counts[domain]-least > int(rule.MaxSkew) {
			return fmt.Errorf("would break the spread of pod %s over %s", pod.Name, rule.TopologyKey)
		}
	}
	return nil
}

func (f *forecast) countByDomain(pod *corev1.Pod, rule corev1.TopologySpreadConstraint) map[string]int {
	counts, counted := map[string]int{}, map[*survey.Node]bool{}
	for _, node := range f.nodes {
		domain, has := node.Labels[rule.TopologyKey]
		counted[node] = has && !slices.ContainsFunc(objects.Obstacles(pod, node.Node), func(o objects.Obstacle) bool {
			if o.Kind == objects.Excluded {
				return rule.NodeAffinityPolicy == nil || *rule.NodeAffinityPolicy == corev1.NodeInclusionPolicyHonor
			}
			return rule.NodeTaintsPolicy != nil && *rule.NodeTaintsPolicy == corev1.NodeInclusionPolicyHonor
		})
		if counted[node] {
			counts[domain] = 0
		}
	}
	for other, at := range f.on {
		if counted[at] && other.Namespace == pod.Namespace && matches(rule.LabelSelector, other.Labels) {
			counts[at.Labels[rule.TopologyKey]]++
		}
	}
	return counts
}
