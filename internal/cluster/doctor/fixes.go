package doctor

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/berth-csi/berth/internal/cluster/objects"
	"github.com/berth-csi/berth/internal/cluster/survey"
	"github.com/berth-csi/berth/internal/shell"
	"github.com/berth-csi/berth/internal/volume"
)

// relocate is the fix wherever a claim's data should be on another node. The node may be nil.
func (e *exam) relocate(claim *corev1.PersistentVolumeClaim, to *survey.Node) Fix {
	place, command := "another node", []string{"move", "-n", claim.Namespace, claim.Name}
	if to != nil {
		place, command = to.Name, append(command, "--to", to.Name)
	}
	if pv := e.PV(claim.Spec.VolumeName); pv != nil && objects.IsBerth(pv) {
		return Fix{Advice: fmt.Sprintf("Move claim %s, with its data, to %s:", claim.Name, place), Command: shell.Berth(command...)}
	}
	return Fix{Advice: fmt.Sprintf("Copy the data of claim %s into a new claim on %s, and use that one.", claim.Name, place)}
}

func deleteClaim(advice string, claim *corev1.PersistentVolumeClaim) Fix {
	return Fix{Advice: advice, Command: shell.Kubectl("delete", "pvc", "-n", claim.Namespace, claim.Name)}
}

// recreateClaim is for the fields that cannot be edited, of a claim that holds no data yet.
func recreateClaim(spec string) Fix {
	return Fix{Advice: "Delete the claim, which has no data yet, and create it again (or change its template) with:", YAML: spec}
}

func resizeClaim(advice string, claim *corev1.PersistentVolumeClaim, size int64) Fix {
	patch := fmt.Sprintf(`{"spec":{"resources":{"requests":{"storage":%q}}}}`, wholeMi(size))
	return Fix{Advice: advice, Command: shell.Kubectl("patch", "pvc", "-n", claim.Namespace, claim.Name, "-p", patch)}
}

// mostOf leaves a margin, because a pool's free space changes before a suggested size is typed in.
func mostOf(free int64) int64 { return free - free/10 }

// wholeMi rounds down, so that a size that fits still does when it is typed in.
func wholeMi(size int64) string {
	if mi := size / volume.MiB; mi%1024 != 0 {
		return fmt.Sprintf("%dMi", mi)
	}
	return fmt.Sprintf("%dGi", size/volume.GiB)
}

func (e *exam) restartPods(advice string, claim *corev1.PersistentVolumeClaim) Fix {
	pods := e.livePods(claim)
	if len(pods) == 0 {
		return Fix{Advice: advice + "."}
	}
	return Fix{Advice: advice + ":", Command: shell.Kubectl(append([]string{"delete", "pod", "-n", claim.Namespace}, namesOf(pods)...)...)}
}

func (e *exam) livePods(claim *corev1.PersistentVolumeClaim) []*corev1.Pod {
	if claim == nil {
		return nil
	}
	return filter(e.Users(claim), live)
}

func live(pod *corev1.Pod) bool { return !objects.PodFinished(pod) && pod.DeletionTimestamp == nil }

func freeSpace() Fix {
	return Fix{Advice: "Make room by deleting claims or snapshots, or by growing a pool's disk:", Command: shell.Berth("status")}
}

func turnOnQuotas() Fix {
	return Fix{Advice: "Turn on project quotas for the pool's filesystem, as above."}
}

// under writes a value as YAML beneath a key.
func under[Value any](key string, value Value) string { return toYAML(map[string]Value{key: value}) }

func toYAML[Value any](value Value) string {
	// The values are API types and maps of strings, which always encode.
	data, _ := yaml.Marshal(value)
	return string(data)
}
