package main

import (
	"context"
	_ "embed"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"

	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	registration "k8s.io/kubelet/pkg/apis/pluginregistration/v1"

	"github.com/berth-csi/berth/test/harness/cluster"
	"github.com/berth-csi/berth/test/harness/sandbox"
)

// The classes that compete on a cluster.
const (
	loopClass      = "berth"
	directoryClass = "berth-directory-unenforced"
	stockLocalPath = "local-path"
	tunedLocalPath = "local-path-tuned"
	tunedHostPath  = "host-path-tuned"
)

// usualPolling puts back the chart's default, which the harness shortens.
const usualPolling = "node: {capacityPollInterval: 30s}\n"

//go:embed hostpath.yaml
var hostPathManifest string

// ext4Workers describes workers that each have one disk.
func ext4Workers(count int, mountPoint string, size int64) (workers []cluster.Worker) {
	for i := range count {
		disks := map[string]cluster.DiskSpec{mountPoint: {Filesystem: "ext4", Size: size}}
		workers = append(workers, cluster.Worker{Name: fmt.Sprint("worker-", i+1), Disks: disks})
	}
	return workers
}

// clusterWithPeers starts three workers with Kubernetes' default rate limits. Every class keeps its
// volumes on the same disk of each.
func (b bench) clusterWithPeers() (c *cluster.Cluster, classes []string) {
	config := cluster.Config{Values: usualPolling + "pools: {default: {path: " + cluster.BulkPool + "}}"}
	config.Workers = ext4Workers(3, cluster.BulkMount, int64(b.replicas+8)*cluster.Gi)
	c, classes = cluster.Start(b, config), []string{loopClass, directoryClass, stockLocalPath, tunedLocalPath}
	b.installLocalPath(c)
	if b.hostPath != "" {
		b.installHostPath(c)
		classes = append(classes, tunedHostPath)
	}
	c.Kubectl(b, "wait", "--all-namespaces", "--all", "--for=condition=Available", "--timeout=5m", "deployments")
	return c, classes
}

// installLocalPath installs the module's own manifest twice: as it is, and with Berth's rate limits and workers.
func (b bench) installLocalPath(c *cluster.Cluster) {
	tool := cluster.Tool(b, "local-path")
	c.LoadDirectory(b, "docker.io/rancher/local-path-provisioner:v0.0.37", filepath.Join(tool, "image"))
	stock := strings.ReplaceAll(b.read(filepath.Join(tool, "local-path-storage.yaml")), "/opt/local-path-provisioner", cluster.BulkMount+"/local-path")
	c.Apply(b, stock)

	const argument = "\n            - "
	require.Contains(b, stock, argument+"start\n")
	c.Apply(b, strings.NewReplacer(
		"local-path-storage", tunedLocalPath,
		"local-path-provisioner-bind", tunedLocalPath,
		"name: "+stockLocalPath+"\n", "name: "+tunedLocalPath+"\n",
		"rancher.io/local-path", "rancher.io/"+tunedLocalPath,
		argument+"--debug", "",
		argument+"start", argument+strings.Join([]string{
			"start", "--provisioner-name=rancher.io/" + tunedLocalPath, "--kube-client-qps=200", "--kube-client-burst=400", "--worker-threads=100",
		}, argument),
	).Replace(stock))
}

func (b bench) installHostPath(c *cluster.Cluster) {
	// The pod mounts the node's /usr, for mount(8).
	root := sandbox.Dir(b)
	sandbox.Command(b, "cp", b.hostPath, filepath.Join(root, "hostpathplugin"))
	for _, dir := range []string{"bin", "lib", "lib64"} {
		require.NoError(b, os.Symlink("usr/"+dir, filepath.Join(root, dir)))
	}
	b.hostPathTools(root)
	c.LoadDirectory(b, "localhost/host-path:bench", root)
	c.Apply(b, strings.NewReplacer("PROVISIONER_IMAGE", b.provisioner(c).Image, "DISK", cluster.BulkMount).Replace(hostPathManifest))
	c.Kubectl(b, "rollout", "status", "--namespace", tunedHostPath, "--timeout=5m", "daemonset/host-path")

	for _, n := range c.Workers {
		listener, err := net.Listen("unix", n.Path("/var/lib/kubelet/plugins_registry/host-path.sock"))
		require.NoError(b, err)
		server := grpc.NewServer()
		registration.RegisterRegistrationServer(server, hostPathRegistrar{})
		go func() { _ = server.Serve(listener) }()
		b.Cleanup(server.Stop)
		cluster.Wait(b, "host-path's registration on "+n.Name, func(ctx context.Context) error {
			node, err := c.Client.StorageV1().CSINodes().Get(ctx, n.Name, metav1.GetOptions{})
			if err != nil {
				return err
			}
			return cluster.Expect(len(node.Spec.Drivers) == 2, "the node has %v", node.Spec.Drivers)
		})
	}
}

// hostPathRegistrar does node-driver-registrar's work, which is over before anything is timed.
type hostPathRegistrar struct {
	registration.UnimplementedRegistrationServer
}

func (hostPathRegistrar) GetInfo(context.Context, *registration.InfoRequest) (*registration.PluginInfo, error) {
	return &registration.PluginInfo{
		Type: registration.CSIPlugin, Name: "hostpath.csi.k8s.io", Endpoint: "/var/lib/kubelet/plugins/host-path/csi.sock", SupportedVersions: []string{"1.0.0"},
	}, nil
}

func (hostPathRegistrar) NotifyRegistrationStatus(context.Context, *registration.RegistrationStatus) (*registration.RegistrationStatusResponse, error) {
	return &registration.RegistrationStatusResponse{}, nil
}
