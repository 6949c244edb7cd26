package move

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"github.com/berth-csi/berth/internal/cluster/survey"
)

func TestAPodIsSentOnlyWhereTheSchedulerWouldPutIt(t *testing.T) {
	const ofDB = "requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: host, labelSelector: {matchLabels: {app: db}}}]"
	const spread = "topologySpreadConstraints: [{topologyKey: host, maxSkew: 1, whenUnsatisfiable: DoNotSchedule, labelSelector: {matchLabels: {app: db}}, "
	for name, c := range map[string]struct {
		// The pod leaves a, which is cordoned. Its peer is on b, and c is empty.
		pod, peer string
		onB, onC  string
	}{
		"no constraint":            {},
		"selector":                 {pod: "nodeSelector: {host: b}", onC: "nodeSelector"},
		"requests":                 {pod: "containers: [{resources: {requests: {cpu: 1500m}}}]", peer: "containers: [{resources: {requests: {cpu: 1}}}]", onB: "too little cpu"},
		"a resource that none has": {pod: "containers: [{resources: {requests: {example.com/gpu: 1}}}]", onB: "too little", onC: "too little"},
		"its anti-affinity":        {pod: "affinity: {podAntiAffinity: {" + ofDB + "}}", onB: "anti-affinity"},
		"its peer's anti-affinity": {peer: "affinity: {podAntiAffinity: {" + ofDB + "}}", onB: "anti-affinity"},
		"affinity":                 {pod: "affinity: {podAffinity: {" + ofDB + "}}", onC: "has none of the pods"},
		"spread":                   {pod: spread + "nodeTaintsPolicy: Honor}]", onB: "spread"},
		"spread over b alone":      {pod: "nodeSelector: {host: b}\n" + spread + "}]", onC: "nodeSelector"},
	} {
		t.Run(name, func(t *testing.T) {
			a, b, empty := hostNamed("a"), hostNamed("b"), hostNamed("c")
			a.Spec.Unschedulable = true
			pod, peer := replica(t, a, c.pod), replica(t, b, c.peer)
			f := &forecast{nodes: []*survey.Node{a, b, empty}, on: map[*corev1.Pod]*survey.Node{pod: a, peer: b}}
			for node, why := range map[*survey.Node]string{b: c.onB, empty: c.onC} {
				if err := f.admits([]*corev1.Pod{pod}, []*corev1.Pod{pod}, node); why == "" {
					assert.NoError(t, err, node.Name)
				} else {
					assert.ErrorContains(t, err, why, node.Name)
				}
			}
		})
	}
}

func hostNamed(name string) *survey.Node {
	node := &corev1.Node{Status: corev1.NodeStatus{Allocatable: corev1.ResourceList{"cpu": resource.MustParse("2"), "pods": resource.MustParse("10")}}}
	node.Name, node.Labels = name, map[string]string{"host": name}
	return &survey.Node{Node: node}
}

func replica(t *testing.T, node *survey.Node, spec string) *corev1.Pod {
	pod := &corev1.Pod{}
	require.NoError(t, yaml.UnmarshalStrict([]byte(spec), &pod.Spec))
	pod.UID, pod.Labels, pod.Spec.NodeName = types.UID(node.Name), map[string]string{"app": "db"}, node.Name
	return pod
}
