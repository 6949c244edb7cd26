package doctor

import (
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-csi/berth/internal/shell"
)

// A failure or two is ordinary: a volume was busy, or its node was full and another took it.
const persistentFailures = 3

// checkEvents passes on what a driver keeps saying, where no other check has found the cause.
func (e *exam) checkEvents() {
	for _, claim := range filter(e.Claims, pending) {
		if message := persistent(e.failures[claim.UID]); message != "" && !e.explained[RefTo(Claim, claim)] {
			e.add(Finding{
				Code: ProvisioningFails, Object: RefTo(Claim, claim), What: "keeps failing to get a volume", Why: sentence(message),
				Fixes: []Fix{{Advice: "See to that, and create the claim again if its own spec is at fault. Its events say more:", Command: shell.Kubectl("describe", "pvc", "-n", claim.Namespace, claim.Name)}},
			})
		}
	}
	for _, pod := range e.Pods {
		if !live(pod) || !waitsForVolumes(pod) {
			continue
		}
		for _, claim := range e.ClaimsOf(pod) {
			events := filter(e.failures[pod.UID], func(event *corev1.Event) bool {
				return strings.Contains(event.Message, strconv.Quote(claim.Spec.VolumeName))
			})
			if message := persistent(events); message != "" && !e.explained[RefTo(Claim, claim)] {
				e.add(Finding{
					Code: MountFails, Object: RefTo(Pod, pod), Affects: ClaimRefs(claim), What: "keeps failing to mount claim " + claim.Name, Why: sentence(message),
					Fixes: []Fix{{Advice: "See to that; kubelet keeps trying:", Command: shell.Kubectl("describe", "pod", "-n", pod.Namespace, pod.Name)}},
				})
			}
		}
	}
}

// waitsForVolumes relies on kubelet making a pod's sandbox only after its volumes are mounted.
func waitsForVolumes(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReadyToStartContainers && c.Status == corev1.ConditionFalse
	})
}

// persistent returns the latest message, if there have been enough.
func persistent(events []*corev1.Event) string {
	var count int32
	for _, event := range events {
		count += max(event.Count, 1)
		// csi-provisioner all but stops trying after this code.
		if strings.Contains(event.Message, "code = InvalidArgument") {
			count += persistentFailures
		}
	}
	if count < persistentFailures {
		return ""
	}
	return events[len(events)-1].Message
}
