package cluster_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"

	"github.com/berth-csi/berth/test/harness/cluster"
)

func TestReadWriteManyIsRefusedWithWhatToUseInstead(t *testing.T) {
	t.Parallel()
	ns := shared(t).Namespace(t)
	claim := cluster.Claim("shared", "berth", "32Mi")
	claim.Spec.AccessModes = []corev1.PersistentVolumeAccessMode{corev1.ReadWriteMany}
	ns.CreatePod(cluster.Pod("user", "", ns.CreateClaim(claim)))

	assert.Contains(t, ns.WaitEvent("shared", "InvalidArgument"), "ReadWriteOnce")
}

// Not parallel, because a doctor would find the class.
func TestAMisspeltParameterIsNamedOnTheClaim(t *testing.T) {
	c := shared(t)
	class := c.Class(t, "backnd: directory")
	ns := c.Namespace(t)
	ns.CreatePod(cluster.Pod("user", "", ns.CreateClaim(cluster.Claim("data", class, "32Mi"))))

	assert.Contains(t, ns.WaitEvent("data", `unknown parameter "backnd"`), "backend")
}

func TestReadWriteOncePodAdmitsOnePodAtATime(t *testing.T) {
	t.Parallel()
	ns := shared(t).Namespace(t)
	claim := cluster.Claim("data", "berth", "32Mi")
	claim.Spec.AccessModes = []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOncePod}
	ns.Run(cluster.Pod("first", "", ns.CreateClaim(claim)))
	ns.Sh("first", "echo first >/data/note")

	ns.CreatePod(cluster.Pod("second", "", claim))
	ns.WaitEvent("second", "ReadWriteOncePod")
	ns.DeletePod("first")

	ns.WaitReady("second")
	assert.Equal(t, "first", ns.Sh("second", "cat /data/note"))
}

func TestPodsGetTheAccessThatTheyAskFor(t *testing.T) {
	t.Parallel()
	for _, class := range []string{"berth", "berth-directory-unenforced"} {
		t.Run(class, func(t *testing.T) {
			ns := shared(t).Namespace(t)
			claim := ns.CreateClaim(cluster.Claim("data", class, "32Mi"))
			podAs := func(name string, user int64) *corev1.Pod {
				pod := cluster.Pod(name, "", claim)
				pod.Spec.SecurityContext = &corev1.PodSecurityContext{RunAsUser: &user, RunAsGroup: &user}
				return pod
			}

			ns.Run(podAs("non-root", 1000))
			assert.Empty(t, ns.Sh("non-root", "ls -A /data"))
			ns.Sh("non-root", "umask 077; mkdir /data/part; echo private >/data/part/note")

			member := podAs("member", 2000)
			member.Spec.SecurityContext.FSGroup = new(int64(3000))
			member.Spec.Containers[0].VolumeMounts[0].SubPath = "part"
			ns.Run(member)
			assert.Equal(t, "private\n3000", ns.Sh("member", "cat /data/note; echo reply >/data/reply; stat -c %g /data/reply"))

			reader := podAs("reader", 0)
			reader.Spec.Volumes[0].PersistentVolumeClaim.ReadOnly = true
			ns.Run(reader)
			assert.Equal(t, "reply", ns.Sh("reader", "cat /data/part/reply"))
			assert.Contains(t, ns.TrySh("reader", "touch /data/new").Stderr, "Read-only file system")
			ns.Sh("non-root", "touch /data/new")
		})
	}
}

// The steps are those of docs/configuration.md.
func TestARetainedVolumeOutlivesItsClaimAndIsBoundAgain(t *testing.T) {
	t.Parallel()
	c := shared(t)
	ns := c.Namespace(t)
	ns.Run(cluster.Pod("old", "", ns.CreateClaim(cluster.Claim("old", "berth-retain", "32Mi"))))
	ns.Sh("old", "echo kept >/old/note")
	volume := ns.WaitBound("old").Name
	t.Cleanup(func() {
		c.Kubectl(t, "patch", "pv", volume, "-p", `{"spec":{"persistentVolumeReclaimPolicy":"Delete"}}`)
	})
	ns.DeletePod("old")
	ns.Kubectl("delete", "persistentvolumeclaim", "old")
	c.Kubectl(t, "wait", "pv/"+volume, "--for=jsonpath={.status.phase}=Released", "--timeout="+cluster.Patience.String())

	c.Kubectl(t, "patch", "pv", volume, "-p", `{"spec":{"claimRef":{"namespace":"`+ns.Name+`","name":"new","uid":null,"resourceVersion":null}}}`)
	claim := cluster.Claim("new", "berth-retain", "32Mi")
	claim.Spec.VolumeName = volume
	ns.CreateClaim(claim)
	ns.WaitBound("new")
	ns.Run(cluster.Pod("new", "", claim))

	assert.Equal(t, "kept", ns.Sh("new", "cat /new/note"))
}
