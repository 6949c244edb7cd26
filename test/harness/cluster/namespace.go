package cluster

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"strings"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
)

// Namespace belongs to one test, which its methods fail.
type Namespace struct {
	Name   string
	Pods   typedcorev1.PodInterface
	Claims typedcorev1.PersistentVolumeClaimInterface

	t       T
	cluster *Cluster
}

// Namespace makes a namespace. When the test ends it is described if the test failed, and its
// deletion is begun: see Settle.
func (c *Cluster) Namespace(t T) *Namespace {
	t.Helper()
	core := c.Client.CoreV1()
	created, err := core.Namespaces().Create(context.Background(),
		&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{GenerateName: "test-"}}, metav1.CreateOptions{})
	require.NoError(t, err)
	name := created.Name
	ns := &Namespace{Name: name, Pods: core.Pods(name), Claims: core.PersistentVolumeClaims(name), t: t, cluster: c}
	t.Cleanup(func() {
		if t.Failed() {
			c.describe(t, name)
			c.describe(t, BerthNamespace)
		}
		ns.Delete()
	})
	Wait(t, "the default service account", func(ctx context.Context) error {
		_, err := core.ServiceAccounts(name).Get(ctx, "default", metav1.GetOptions{})
		return err
	})
	return ns
}

// Delete begins the namespace's deletion.
func (ns *Namespace) Delete() {
	ns.t.Helper()
	ctx, all := context.Background(), metav1.ListOptions{}
	if err := ns.cluster.Client.CoreV1().Namespaces().Delete(ctx, ns.Name, metav1.DeleteOptions{}); !apierrors.IsConflict(err) && !apierrors.IsNotFound(err) {
		require.NoError(ns.t, err)
	}
	// The namespace controller would wait five seconds first.
	require.NoError(ns.t, errors.Join(
		ns.Pods.DeleteCollection(ctx, *metav1.NewDeleteOptions(1), all),
		ns.Claims.DeleteCollection(ctx, metav1.DeleteOptions{}, all),
	))
}

// Settle waits until the volumes of deleted claims are gone, but for retained ones. A test that
// counts volumes or space does not run in parallel, and calls it first.
func (c *Cluster) Settle(t T) {
	t.Helper()
	Wait(t, "deleted claims' volumes to go", func(ctx context.Context) error {
		volumes, err := c.Client.CoreV1().PersistentVolumes().List(ctx, metav1.ListOptions{})
		if err != nil {
			return err
		}
		for _, volume := range volumes.Items {
			owner := volume.Spec.ClaimRef
			if owner == nil {
				continue
			}
			claim, err := c.Client.CoreV1().PersistentVolumeClaims(owner.Namespace).Get(ctx, owner.Name, metav1.GetOptions{})
			retained := volume.Spec.PersistentVolumeReclaimPolicy == corev1.PersistentVolumeReclaimRetain && volume.DeletionTimestamp == nil
			if err == nil && claim.DeletionTimestamp != nil || err != nil && !retained {
				return fmt.Errorf("%s of %s/%s is %s", volume.Name, owner.Namespace, owner.Name, volume.Status.Phase)
			}
		}
		return nil
	})
}

// Command prepares a kubectl command in the namespace, for Try or Output.
func (ns *Namespace) Command(args ...string) *exec.Cmd {
	return ns.cluster.Command("kubectl", append([]string{"--namespace", ns.Name}, args...)...)
}

// Kubectl runs a kubectl command in the namespace that must succeed.
func (ns *Namespace) Kubectl(args ...string) string {
	ns.t.Helper()
	return Output(ns.t, ns.Command(args...))
}

// Apply applies a manifest in the namespace.
func (ns *Namespace) Apply(manifest string) {
	ns.t.Helper()
	ns.cluster.pipe(ns.t, manifest, "apply", "--namespace", ns.Name)
}

// ApplyExample applies a file of deploy/examples.
func (ns *Namespace) ApplyExample(name string) {
	ns.t.Helper()
	ns.Kubectl("apply", "--filename", Source(ns.t, "deploy/examples", name))
}

// CreateClaim creates a claim and returns it, to be passed to Pod.
func (ns *Namespace) CreateClaim(claim *corev1.PersistentVolumeClaim) *corev1.PersistentVolumeClaim {
	ns.t.Helper()
	created, err := ns.Claims.Create(context.Background(), claim, metav1.CreateOptions{})
	require.NoError(ns.t, err)
	return created
}

// CreatePod creates a pod.
func (ns *Namespace) CreatePod(pod *corev1.Pod) {
	ns.t.Helper()
	_, err := ns.Pods.Create(context.Background(), pod, metav1.CreateOptions{})
	require.NoError(ns.t, err)
}

// Run creates a pod and waits until it is ready.
func (ns *Namespace) Run(pod *corev1.Pod) *corev1.Pod {
	ns.t.Helper()
	ns.CreatePod(pod)
	return ns.WaitReady(pod.Name)
}

// DeletePod deletes a pod and waits until it is gone, though another may have its name by then.
func (ns *Namespace) DeletePod(name string) {
	ns.t.Helper()
	ns.Kubectl("delete", "pod", name, "--grace-period=1", "--timeout="+Patience.String())
}

// Sh runs a script in a pod that must succeed, and returns its trimmed output.
func (ns *Namespace) Sh(pod, script string) string {
	ns.t.Helper()
	return ns.Kubectl("exec", pod, "--", "sh", "-ec", script)
}

// TrySh runs a script in a pod that may fail.
func (ns *Namespace) TrySh(pod, script string) Result {
	ns.t.Helper()
	return Try(ns.t, ns.Command("exec", pod, "--", "sh", "-ec", script))
}

// WaitReady waits until a pod is ready.
func (ns *Namespace) WaitReady(name string) (pod *corev1.Pod) {
	ns.t.Helper()
	Wait(ns.t, "pod "+name+" to be ready", func(ctx context.Context) (err error) {
		if pod, err = ns.Pods.Get(ctx, name, metav1.GetOptions{}); err != nil {
			return err
		}
		return Expect(IsReady(pod), "it is %s", pod.Status.Phase)
	})
	return pod
}

// WaitPods waits until the namespace has exactly that many pods, all ready, and returns them by name.
func (ns *Namespace) WaitPods(count int) []corev1.Pod {
	ns.t.Helper()
	var pods *corev1.PodList
	Wait(ns.t, fmt.Sprint(count, " ready pods"), func(ctx context.Context) (err error) {
		if pods, err = ns.Pods.List(ctx, metav1.ListOptions{}); err != nil {
			return err
		}
		for _, pod := range pods.Items {
			if !IsReady(&pod) {
				return fmt.Errorf("%s is not ready", pod.Name)
			}
		}
		return Expect(len(pods.Items) == count, "there are %d", len(pods.Items))
	})
	return pods.Items
}

// WaitBound waits until a claim is bound, and returns its volume.
func (ns *Namespace) WaitBound(name string) (volume *corev1.PersistentVolume) {
	ns.t.Helper()
	Wait(ns.t, "claim "+name+" to be bound", func(ctx context.Context) error {
		claim, err := ns.Claims.Get(ctx, name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		if claim.Status.Phase != corev1.ClaimBound {
			return fmt.Errorf("it is %s", claim.Status.Phase)
		}
		volume, err = ns.cluster.Client.CoreV1().PersistentVolumes().Get(ctx, claim.Spec.VolumeName, metav1.GetOptions{})
		return err
	})
	return volume
}

// WaitEvent waits for an event on the object of that name whose message has the text, and returns the message.
func (ns *Namespace) WaitEvent(object, text string) (message string) {
	ns.t.Helper()
	Wait(ns.t, fmt.Sprintf("an event on %s that says %q", object, text), func(ctx context.Context) error {
		events, err := ns.cluster.Client.CoreV1().Events(ns.Name).List(ctx, metav1.ListOptions{FieldSelector: "involvedObject.name=" + object})
		if err != nil {
			return err
		}
		for _, event := range events.Items {
			if message = event.Message; strings.Contains(message, text) {
				return nil
			}
		}
		return fmt.Errorf("none of its %d does", len(events.Items))
	})
	return message
}

// describe logs a namespace's pods, claims, latest events and containers' last words.
func (c *Cluster) describe(t T, namespace string) {
	show := func(lines int, args ...string) {
		result := Try(t, c.Command("kubectl", append(args, "--namespace", namespace, "--request-timeout=20s")...))
		t.Logf("kubectl %s in %s:\n%s", strings.Join(args, " "), namespace, lastLines(result.Stdout+result.Stderr, lines))
	}
	show(60, "get", "pods,persistentvolumeclaims", "--output=wide")
	show(30, "get", "events", "--sort-by=.metadata.creationTimestamp")
	show(120, "logs", "--selector=!no-such-label", "--all-containers", "--prefix", "--tail=10", "--ignore-errors")
}
