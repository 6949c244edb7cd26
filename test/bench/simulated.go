package main

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/stretchr/testify/require"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/berth-csi/berth/internal/volume"
	"github.com/berth-csi/berth/test/harness/cluster"
	"github.com/berth-csi/berth/test/harness/driver"
)

// simulatedNode has a real driver and a real csi-provisioner, and no kubelet.
type simulatedNode struct{ driverPID, provisionerPID int }

// provisioner returns csi-provisioner's container, as the chart installed it.
func (b bench) provisioner(c *cluster.Cluster) corev1.Container {
	set, err := c.Client.AppsV1().DaemonSets(cluster.BerthNamespace).Get(context.Background(), "berth-node", metav1.GetOptions{})
	require.NoError(b, err)
	containers := set.Spec.Template.Spec.Containers
	return containers[slices.IndexFunc(containers, func(c corev1.Container) bool { return c.Name == "csi-provisioner" })]
}

func (b bench) simulateNodes(c *cluster.Cluster) (nodes []simulatedNode) {
	program, container := filepath.Join(cluster.Tool(b, "sidecars"), "bin/csi-provisioner"), b.provisioner(c)
	for i := range b.nodes {
		name := fmt.Sprint("node-", i)
		config := onDisk(b.disk(ext4Pool, volume.GiB+int64(b.claims/b.nodes)*64*volume.MiB))
		config.NodeID = name
		d, pod := driver.Start(b, config), c.AddStandIn(b, name)
		kubeconfig := filepath.Join(d.Dir, "kubeconfig")
		b.writeKubeconfig(c, pod, kubeconfig)

		variables := []string{"KUBECONFIG=" + kubeconfig, "NODE_NAME=" + name, "NAMESPACE=" + pod.Namespace, "POD_NAME=" + pod.Name}
		for _, variable := range container.Env {
			if variable.ValueFrom == nil {
				variables = append(variables, variable.Name+"="+variable.Value)
			}
		}
		cmd := c.Command("env", slices.Concat(variables, []string{program}, container.Args, []string{"--csi-address=" + d.Endpoint()})...)
		c.Spawn(b, name, cmd)
		b.Cleanup(func() { c.Kill(b, name) })
		nodes = append(nodes, simulatedNode{d.PID(), cmd.Process.Pid})
	}
	cluster.Wait(b, "every node's capacity", func(ctx context.Context) error {
		capacities, err := c.Client.StorageV1().CSIStorageCapacities(cluster.BerthNamespace).List(ctx, metav1.ListOptions{})
		if err != nil {
			return err
		}
		published := len(slices.DeleteFunc(capacities.Items, func(c storagev1.CSIStorageCapacity) bool { return c.StorageClassName != loopClass }))
		return cluster.Expect(published == b.nodes, "%d have published it", published)
	})
	return nodes
}

// writeKubeconfig uses a token of the pod's own, so that RBAC, the admission policy and flow control all apply.
func (b bench) writeKubeconfig(c *cluster.Cluster, pod *corev1.Pod, path string) {
	const day = 24 * 60 * 60
	token, err := c.Client.CoreV1().ServiceAccounts(pod.Namespace).CreateToken(context.Background(), pod.Spec.ServiceAccountName,
		&authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{
			ExpirationSeconds: new(int64(day)),
			BoundObjectRef:    &authenticationv1.BoundObjectReference{APIVersion: "v1", Kind: "Pod", Name: pod.Name, UID: pod.UID},
		}}, metav1.CreateOptions{})
	require.NoError(b, err)
	config, err := clientcmd.LoadFromFile(c.Kubeconfig())
	require.NoError(b, err)
	for _, user := range config.AuthInfos {
		user.Token = token.Status.Token
	}
	require.NoError(b, clientcmd.WriteToFile(*config, path))
}
