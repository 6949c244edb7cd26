package doctor

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/berth-csi/berth/internal/cluster/objects"
	"github.com/berth-csi/berth/internal/cluster/survey"
	"github.com/berth-csi/berth/internal/report"
	"github.com/berth-csi/berth/internal/volume"
)

// room is the largest volume of some class that a node takes.
type room struct {
	node     *survey.Node
	size     int64
	refusal  string
	noQuotas bool
}

func (r room) String() string {
	if r.refusal != "" {
		return r.node.Name + ": " + r.refusal
	}
	return fmt.Sprintf("%s has room for %s", r.node.Name, volume.FormatSize(r.size))
}

// roomOn asks Berth's driver, and for other drivers goes by what they publish to the scheduler.
func (e *exam) roomOn(node *survey.Node, class *storagev1.StorageClass) (r room, known bool) {
	if class.Provisioner != volume.DriverName || node.Report == nil {
		published := e.publishedRoom(class.Name)
		r = room{node: node, size: published[node.Name]}
		if class.Provisioner == volume.DriverName && r.size == 0 {
			r.refusal = node.Silence.Error()
		}
		return r, class.Provisioner == volume.DriverName || len(published) > 0
	}
	parsed, err := volume.ParseClass(class.Parameters)
	if err != nil {
		return room{}, false
	}
	r = room{node: node}
	r.size, r.refusal = objects.Room(parsed, node.Pools())
	r.noQuotas = r.refusal != "" && parsed.NeedsQuota() && slices.ContainsFunc(node.Pools(), func(pool report.Pool) bool {
		return slices.Contains(parsed.Pools, pool.Name) && pool.Refusals.All == "" && pool.Refusals.Quota != ""
	})
	return r, true
}

func (e *exam) publishedRoom(class string) map[string]int64 {
	if sizes, known := e.published[class]; known {
		return sizes
	}
	sizes := map[string]int64{}
	for _, capacity := range e.capacities {
		size := cmp.Or(capacity.MaximumVolumeSize, capacity.Capacity)
		if capacity.StorageClassName != class || size == nil {
			continue
		}
		topology, err := metav1.LabelSelectorAsSelector(capacity.NodeTopology)
		for _, node := range e.Nodes {
			if err == nil && topology.Matches(labels.Set(node.Labels)) {
				sizes[node.Name] = max(sizes[node.Name], size.Value())
			}
		}
	}
	e.published[class] = sizes
	return sizes
}

// fits takes the benefit of the doubt where the room is not known.
func (e *exam) fits(node *survey.Node, class *storagev1.StorageClass, size int64) bool {
	if class == nil {
		return true
	}
	r, known := e.roomOn(node, class)
	return !known || r.size >= size
}

func (e *exam) roomFinding(claim *corev1.PersistentVolumeClaim, class *storagev1.StorageClass) *Finding {
	size, nodes := objects.RequestedSize(claim), e.Nodes
	var pod *corev1.Pod
	var anchors []*corev1.PersistentVolumeClaim
	if pods := e.livePods(claim); len(pods) > 0 {
		pod = pods[0]
		anchors, nodes = e.anchors(pod)
	}
	var rooms []room
	for _, node := range nodes {
		if pod != nil && len(objects.Obstacles(pod, node.Node)) > 0 {
			continue
		}
		r, known := e.roomOn(node, class)
		if !known || r.size >= size {
			return nil
		}
		rooms = append(rooms, r)
	}
	if len(rooms) == 0 {
		return nil
	}
	slices.SortStableFunc(rooms, func(a, b room) int { return cmp.Compare(b.size, a.size) })
	lacking := filter(rooms, func(r room) bool { return r.noQuotas })
	switch {
	case rooms[0].size == 0 && len(lacking) > 0:
		return &Finding{
			Code: NoQuotas, What: "needs project quotas for class " + class.Name + ", and no pool that it could use enforces them",
			Why:   sentence(lacking[0].refusal),
			Fixes: []Fix{turnOnQuotas(), {Advice: "Use a class with the loop backend, such as berth, which holds its size on any pool."}},
		}
	case len(anchors) > 0:
		return e.secondClaimFinding(claim, pod, anchors, rooms)
	}
	return &Finding{
		Code: FitsNowhere, What: fmt.Sprintf("needs %s, and fits on no node that it could use", volume.FormatSize(size)),
		Why: "A volume lies whole in one pool. " + describeRooms(rooms), Fixes: askForLessOrFreeSpace(rooms[0]),
	}
}

func (e *exam) secondClaimFinding(claim *corev1.PersistentVolumeClaim, pod *corev1.Pod, anchors []*corev1.PersistentVolumeClaim, rooms []room) *Finding {
	finding := &Finding{
		Code: SecondClaimDoesNotFit, Affects: ClaimRefs(anchors...),
		What:  fmt.Sprintf("needs %s, and does not fit beside claim %s of pod %s", volume.FormatSize(objects.RequestedSize(claim)), listNames(anchors), pod.Name),
		Why:   "The scheduler checks each of a pod's claims alone, and one that is bound holds the pod to its node. " + describeRooms(rooms),
		Fixes: askForLessOrFreeSpace(rooms[0]),
	}
	if roomy := e.otherHome(pod, rooms[0].node); roomy != nil {
		finding.Fixes = append(finding.Fixes, e.relocate(anchors[0], roomy), Fix{
			Advice: "If the pod has written nothing yet, delete it and its claims, and create them again on a node with room for all:",
			YAML:   under("nodeSelector", map[string]string{corev1.LabelHostname: roomy.Labels[corev1.LabelHostname]}),
		})
	}
	return finding
}

// otherHome returns another node where the pod could run with all its claims, or nil.
func (e *exam) otherHome(pod *corev1.Pod, besides *survey.Node) *survey.Node {
	sizes := map[string]int64{}
	for _, claim := range e.ClaimsOf(pod) {
		sizes[objects.ClassName(claim)] += objects.RequestedSize(claim)
	}
	for _, node := range e.Nodes {
		suits := node != besides && node.Ready() && len(objects.Obstacles(pod, node.Node)) == 0
		for class, size := range sizes {
			suits = suits && e.fits(node, e.Class(class), size)
		}
		if suits {
			return node
		}
	}
	return nil
}

func describeRooms(rooms []room) string {
	texts := make([]string, len(rooms))
	for i, r := range rooms {
		texts[i] = r.String()
	}
	return Listed(texts, "; ") + "."
}

func askForLessOrFreeSpace(largest room) []Fix {
	free := freeSpace()
	if largest.node.Driver == nil {
		free = Fix{Advice: strings.TrimSuffix(free.Advice, ":") + "."}
	}
	if largest.size < volume.Ext4.MinimumSize() {
		return []Fix{free}
	}
	return []Fix{recreateClaim("resources:\n  requests:\n    storage: " + wholeMi(largest.size) + " # or less\n"), free}
}
