package cluster_test

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"testing"

	snapshotclient "github.com/kubernetes-csi/external-snapshotter/client/v8/clientset/versioned/typed/volumesnapshot/v1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/retry"

	"github.com/berth-csi/berth/internal/cluster/objects"
	"github.com/berth-csi/berth/internal/volume"
	"github.com/berth-csi/berth/test/harness/cluster"
)

// A dry run goes through admission like any request.
var dryRun = []string{metav1.DryRunAll}

const (
	denial               = "ValidatingAdmissionPolicy 'berth-node'"
	provisionerFinalizer = "external-provisioner.volume.kubernetes.io/finalizer"
	// The garbage collector deletes what has such an owner.
	absentOwner = `{"metadata": {"ownerReferences": [{"apiVersion": "v1", "kind": "Node", "name": "a", "uid": "a"}]}}`
)

func TestNodeTokenReachesOnlyItsOwnNodesVolumes(t *testing.T) {
	t.Parallel()
	c := shared(t)
	ns := c.Namespace(t)
	ns.CreateClaim(onNode("worker-2", cluster.Claim("own", "berth", "32Mi")))
	ns.CreateClaim(onNode("worker-3", cluster.Claim("other", "berth", "32Mi")))
	own, other := ns.WaitBound("own").Name, ns.WaitBound("other").Name
	awaitProvisionerFinalizer(t, ns, "other", true)
	node := sidecarsOf(t, c, c.Node("worker-2"))

	assert.NoError(t, node.createVolume(func(*corev1.PersistentVolume) {}))
	assert.NoError(t, node.patchVolume(own, `{"spec": {"persistentVolumeReclaimPolicy": "Retain"}}`))
	assert.NoError(t, node.deleteVolume(own))
	assert.NoError(t, node.publishCapacity("worker-2"))

	for name, err := range map[string]error{
		"create a hostPath PV": node.createVolume(func(pv *corev1.PersistentVolume) {
			pv.Spec.PersistentVolumeSource = corev1.PersistentVolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: "/data"}}
		}),
		"create another driver's PV":  node.createVolume(func(pv *corev1.PersistentVolume) { pv.Spec.CSI.Driver = "other.example.com" }),
		"create a PV on another node": node.createVolume(func(pv *corev1.PersistentVolume) { pv.Spec.NodeAffinity = objects.PinTo("worker-3") }),
		"create a PV on every node":   node.createVolume(func(pv *corev1.PersistentVolume) { pv.Spec.NodeAffinity = nil }),
		"create a PV on two nodes": node.createVolume(func(pv *corev1.PersistentVolume) {
			required := pv.Spec.NodeAffinity.Required
			required.NodeSelectorTerms = append(required.NodeSelectorTerms, objects.PinTo("worker-3").Required.NodeSelectorTerms...)
		}),
		"create a PV that names a Secret": node.createVolume(func(pv *corev1.PersistentVolume) {
			pv.Spec.CSI.NodePublishSecretRef = &corev1.SecretReference{Namespace: ns.Name, Name: "password"}
		}),
		"create a PV for another provisioner to delete": node.createVolume(func(pv *corev1.PersistentVolume) {
			pv.Annotations = map[string]string{"pv.kubernetes.io/provisioned-by": "other.example.com"}
		}),
		"hand a PV to another provisioner": node.patchVolume(own, `{"metadata": {"annotations": {"pv.kubernetes.io/migrated-to": "other.example.com"}}}`),
		"delete another node's PV":         node.deleteVolume(other),
		"unbind another node's PV":         node.patchVolume(other, `{"spec": {"claimRef": null}}`),
		"annotate another node's PV":       node.patchVolume(other, `{"metadata": {"annotations": {"a": "b"}}}`),
		"unprotect another node's PV":      node.patchVolume(other, `{"metadata": {"finalizers": ["kubernetes.io/pv-protection"]}}`),
		"give another node's PV an owner":  node.patchVolume(other, absentOwner),
		"publish another node's capacity":  node.publishCapacity("worker-3"),
		"take another node's claim":        node.updateClaim(ns, "other", func(claim *corev1.PersistentVolumeClaim) { onNode("worker-2", claim) }),
		"unprotect a claim":                node.updateClaim(ns, "own", func(claim *corev1.PersistentVolumeClaim) { claim.Finalizers = nil }),
		"grow a claim": node.updateClaim(ns, "other", func(claim *corev1.PersistentVolumeClaim) {
			claim.Spec.Resources.Requests[corev1.ResourceStorage] = resource.MustParse("1Gi")
		}),
	} {
		assert.ErrorContains(t, err, denial, name)
	}

	unbound := sidecarsWith(t, c, "worker-2", c.Kubectl(t, "create", "token", "berth-node", "--namespace", cluster.BerthNamespace))
	assert.ErrorContains(t, unbound.deleteVolume(own), "this token is not that of a pod on a node")
}

func TestNodeTokenReachesOnlyItsOwnNodesSnapshots(t *testing.T) {
	t.Parallel()
	c := shared(t)
	ns := snapshotOn(t, "worker-2")
	content := ns.WaitSnapshot("snap").Name
	patch := func(node, change string, subresource ...string) error {
		_, err := sidecarsOf(t, c, c.Node(node)).snapshots.VolumeSnapshotContents().
			Patch(t.Context(), content, types.MergePatchType, []byte(change), metav1.PatchOptions{DryRun: dryRun}, subresource...)
		return err
	}

	assert.NoError(t, patch("worker-2", `{"status": {"readyToUse": false}}`, "status"))
	assert.ErrorContains(t, patch("worker-3", `{"status": {"readyToUse": false}}`, "status"), denial)
	assert.ErrorContains(t, patch("worker-3", `{"metadata": {"labels": {"snapshot.storage.kubernetes.io/managed-by": "worker-3"}}}`), denial)
	assert.ErrorContains(t, patch("worker-2", `{"spec": {"deletionPolicy": "Retain"}}`), denial)

	snapshots := sidecarsOf(t, c, c.Node("worker-3")).snapshots.VolumeSnapshots(ns.Name)
	assert.ErrorContains(t, retry.RetryOnConflict(retry.DefaultBackoff, func() error {
		snapshot, err := snapshots.Get(t.Context(), "snap", metav1.GetOptions{})
		require.NoError(t, err)
		snapshot.OwnerReferences = []metav1.OwnerReference{{APIVersion: "v1", Kind: "Pod", Name: "a", UID: "a"}}
		_, err = snapshots.Update(t.Context(), snapshot, metav1.UpdateOptions{DryRun: dryRun})
		return err
	}), denial)
}

const foreignVolume = `
apiVersion: v1
kind: PersistentVolume
metadata: {name: %[1]s}
spec:
  storageClassName: %[1]s
  capacity: {storage: 1Gi}
  accessModes: [ReadWriteOnce]
  csi: {driver: other.example.com, volumeHandle: disk}
`

func TestControllerTokenCanDeleteAndRebindNothing(t *testing.T) {
	t.Parallel()
	c := shared(t)
	ns := snapshotOn(t, "worker-2")
	c.Apply(t, fmt.Sprintf(foreignVolume, ns.Name))
	pv, content := ns.WaitBound("source").Name, ns.WaitSnapshot("snap").Name
	controller := sidecarsWith(t, c, "", c.Kubectl(t, "create", "token", "berth-controller", "--namespace", cluster.BerthNamespace))
	options := metav1.PatchOptions{DryRun: dryRun}
	patchClaim := func(patch string, subresource ...string) error {
		_, err := controller.client.CoreV1().PersistentVolumeClaims(ns.Name).Patch(t.Context(), "source", types.MergePatchType, []byte(patch), options, subresource...)
		return err
	}
	_, contentErr := controller.snapshots.VolumeSnapshotContents().Patch(t.Context(), content, types.MergePatchType, []byte(`{"spec": {"deletionPolicy": "Retain"}}`), options)
	const larger = `{"spec": {"capacity": {"storage": "2Gi"}}}`

	assert.NoError(t, controller.patchVolume(pv, larger))
	for name, err := range map[string]error{
		"resize another driver's PV":           controller.patchVolume(ns.Name, larger),
		"unbind a PV":                          controller.patchVolume(pv, `{"spec": {"claimRef": null}}`),
		"change a reclaim policy":              controller.patchVolume(pv, `{"spec": {"persistentVolumeReclaimPolicy": "Retain"}}`),
		"hand a PV to another provisioner":     controller.patchVolume(pv, `{"metadata": {"annotations": {"pv.kubernetes.io/provisioned-by": "other.example.com"}}}`),
		"give a PV an owner":                   controller.patchVolume(pv, absentOwner),
		"give a claim an owner":                patchClaim(absentOwner),
		"give a claim an owner, by its status": patchClaim(absentOwner, "status"),
		"grow a claim":                         patchClaim(sizePatch("1Gi")),
		"change a snapshot's deletion policy":  contentErr,
	} {
		assert.ErrorContains(t, err, "ValidatingAdmissionPolicy 'berth-controller'", name)
	}
}

const immediateClass = `
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: immediate}
provisioner: csi.berth.local
`

func TestPolicyTellsLongNodeNamesApartAndDeniesNoOrdinaryWork(t *testing.T) {
	t.Parallel()
	// The two topology values differ only in their digests.
	const pattern = "a-worker-with-a-very-long-name.in-a-rack-of-its-own-%d.zone-9.region-west.example.com"
	first, second := fmt.Sprintf(pattern, 1), fmt.Sprintf(pattern, 2)
	c := private(t, cluster.Config{Workers: []cluster.Worker{{Name: first}, {Name: second}}})
	c.Apply(t, immediateClass)
	ns := c.Namespace(t)

	ns.Run(cluster.Pod("app", "", ns.CreateClaim(onNode(second, cluster.BlockClaim("data", "berth", "8Mi")))))
	ns.CreateClaim(cluster.Claim("immediate", "immediate", "32Mi"))
	ns.CreateClaim(onNode(first, cluster.Claim("refused", "berth", "1Ti")))
	ns.CreateClaim(onNode(first, cluster.Claim("source", "berth", "32Mi")))
	ns.CreateClaim(cluster.CloneOf("source", cluster.Claim("clone", "berth", "32Mi")))
	requestSize(ns, "data", "16Mi")
	awaitGrowth(t, ns, "data", "16Mi", "app")
	ns.WaitBound("immediate")
	assert.Equal(t, volume.TopologyValue(first), cluster.NodeOf(ns.WaitBound("clone")))
	ns.WaitEvent("refused", "ResourceExhausted")
	pv := ns.WaitBound("data").Name
	for _, policy := range []string{"Retain", "Delete"} {
		c.Kubectl(t, "patch", "pv", pv, "--patch", fmt.Sprintf(`{"spec": {"persistentVolumeReclaimPolicy": %q}}`, policy))
		awaitProvisionerFinalizer(t, ns, "data", policy == "Delete")
	}
	ns.Delete()
	c.Settle(t)
	require.Zero(t, policyDenials(t, c))

	node := sidecarsOf(t, c, c.Node(first))
	assert.NoError(t, node.createVolume(func(*corev1.PersistentVolume) {}))
	assert.ErrorContains(t, node.createVolume(func(pv *corev1.PersistentVolume) { pv.Spec.NodeAffinity = objects.PinTo(second) }), "the PV is not pinned to "+first)
	assert.Equal(t, 1, policyDenials(t, c))
}

func awaitProvisionerFinalizer(t *testing.T, ns *cluster.Namespace, claim string, present bool) {
	t.Helper()
	cluster.Wait(t, "the PV's finalizers to follow its reclaim policy", func(context.Context) error {
		have := ns.WaitBound(claim).Finalizers
		return cluster.Expect(slices.Contains(have, provisionerFinalizer) == present, "they are %v", have)
	})
}

// policyDenials counts the requests that Berth's policies have denied, by the API server's own metrics.
func policyDenials(t *testing.T, c *cluster.Cluster) (total int) {
	t.Helper()
	counter := regexp.MustCompile(`(?m)^apiserver_validating_admission_policy_check_total\{enforcement_action="deny".*policy="berth-\w+".*\} (\d+)$`)
	for _, match := range counter.FindAllStringSubmatch(c.Kubectl(t, "get", "--raw", "/metrics"), -1) {
		count, err := strconv.Atoi(match[1])
		require.NoError(t, err)
		total += count
	}
	return total
}

// sidecars makes dry runs of requests with a token of Berth's.
type sidecars struct {
	ctx       context.Context
	node      string
	client    kubernetes.Interface
	snapshots snapshotclient.SnapshotV1Interface
}

// sidecarsOf asks for the token that kubelet gives the driver's pod.
func sidecarsOf(t *testing.T, c *cluster.Cluster, node *cluster.Node) sidecars {
	t.Helper()
	return sidecarsWith(t, c, node.Name, c.Kubectl(t, "create", "token", "berth-node", "--namespace", cluster.BerthNamespace,
		"--bound-object-kind=Pod", "--bound-object-name", node.DriverPod(t).Name))
}

func sidecarsWith(t *testing.T, c *cluster.Cluster, node, token string) sidecars {
	config := rest.AnonymousClientConfig(c.REST)
	config.BearerToken = token
	return sidecars{t.Context(), node, kubernetes.NewForConfigOrDie(config), snapshotclient.NewForConfigOrDie(config)}
}

// createVolume creates the PV that the node's csi-provisioner would, after a change.
func (s sidecars) createVolume(change func(*corev1.PersistentVolume)) error {
	pv := &corev1.PersistentVolume{
		ObjectMeta: metav1.ObjectMeta{GenerateName: "test-"},
		Spec: corev1.PersistentVolumeSpec{
			Capacity:               corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1Gi")},
			AccessModes:            []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
			PersistentVolumeSource: corev1.PersistentVolumeSource{CSI: &corev1.CSIPersistentVolumeSource{Driver: volume.DriverName, VolumeHandle: "v"}},
			NodeAffinity:           objects.PinTo(s.node),
		},
	}
	change(pv)
	_, err := s.client.CoreV1().PersistentVolumes().Create(s.ctx, pv, metav1.CreateOptions{DryRun: dryRun})
	return err
}

func (s sidecars) patchVolume(name, patch string) error {
	_, err := s.client.CoreV1().PersistentVolumes().Patch(s.ctx, name, types.MergePatchType, []byte(patch), metav1.PatchOptions{DryRun: dryRun})
	return err
}

func (s sidecars) deleteVolume(name string) error {
	return s.client.CoreV1().PersistentVolumes().Delete(s.ctx, name, metav1.DeleteOptions{DryRun: dryRun})
}

func (s sidecars) updateClaim(ns *cluster.Namespace, name string, change func(*corev1.PersistentVolumeClaim)) error {
	claims := s.client.CoreV1().PersistentVolumeClaims(ns.Name)
	return retry.RetryOnConflict(retry.DefaultBackoff, func() error {
		claim, err := claims.Get(s.ctx, name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		change(claim)
		_, err = claims.Update(s.ctx, claim, metav1.UpdateOptions{DryRun: dryRun})
		return err
	})
}

func (s sidecars) publishCapacity(node string) error {
	_, err := s.client.StorageV1().CSIStorageCapacities(cluster.BerthNamespace).Create(s.ctx, &storagev1.CSIStorageCapacity{
		ObjectMeta:       metav1.ObjectMeta{GenerateName: "test-"},
		StorageClassName: "berth",
		NodeTopology:     &metav1.LabelSelector{MatchLabels: map[string]string{volume.TopologyKey: node}},
	}, metav1.CreateOptions{DryRun: dryRun})
	return err
}
