package cluster

import (
	"cmp"
	"context"
	"embed"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"text/template"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

//go:embed node
var nodeFiles embed.FS

// Node is a worker.
type Node struct {
	Name string

	cluster *Cluster
	number  int
	spec    Worker
	loading sync.Mutex
}

func nodeID(number int) string { return "node-" + strconv.Itoa(number) }

// id stands for the name, which may be too long for a host name or a label.
func (n *Node) id() string { return nodeID(n.number) }

func (n *Node) hostname() string { return strings.TrimRight(n.Name[:min(len(n.Name), 63)], "-.") }

// Command prepares a command to run in the node. It has the host's /usr, and ctr.
func (n *Node) Command(name string, args ...string) *exec.Cmd {
	enter := []string{"--target", n.cluster.pid(n.id()), "--mount", "--uts", "--ipc", "--net", "--pid", name}
	cmd := exec.Command("nsenter", append(enter, args...)...)
	cmd.Env = []string{"PATH=/opt/runtime/usr/bin:/opt/runtime/usr/sbin:/usr/sbin:/usr/bin"}
	return cmd
}

// Sh runs a script in the node that must succeed.
func (n *Node) Sh(t T, script string) string {
	t.Helper()
	return Output(t, n.Command("sh", "-ec", script))
}

// Path returns the path at which this process finds a file of the running node.
func (n *Node) Path(path string) string {
	return filepath.Join("/proc", n.cluster.pid(n.id()), "root", path)
}

// Stop kills everything in the node at once. Its disks are unmounted cleanly.
func (n *Node) Stop(t T) {
	t.Helper()
	var disks []string
	for _, disk := range n.Disks(t) {
		disks = append(disks, string(disk))
	}
	require.NoError(t, os.RemoveAll(n.cluster.path("pids", n.id())))
	require.NoError(t, n.cluster.powerOff(n.cluster.state.Cgroups.child(n.id()), disks))
}

// Reboot stops the node if it runs, starts it, and waits until it is Ready. Berth's pod follows:
// see WaitForBerth.
func (n *Node) Reboot(t T) {
	t.Helper()
	n.Stop(t)
	n.writeFiles(t)
	var fstab strings.Builder
	for mountPoint, disk := range n.Disks(t) {
		fmt.Fprintln(&fstab, mountPoint, disk.Device(t))
	}
	n.cluster.write(t, n.id()+"/disks", fstab.String())

	booted := time.Now()
	gate, open, err := os.Pipe()
	require.NoError(t, err)
	defer gate.Close()
	defer open.Close()
	boot := exec.Command("bash", n.cluster.path(n.id(), "boot.sh"))
	boot.Env, boot.Stdin = []string{"PATH=/usr/sbin:/usr/bin"}, gate
	boot.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags: syscall.CLONE_NEWPID | syscall.CLONE_NEWNS | syscall.CLONE_NEWUTS | syscall.CLONE_NEWIPC | syscall.CLONE_NEWNET,
	}
	n.cluster.Spawn(t, n.id(), boot)
	n.plugIn(t)
	_, err = fmt.Fprintln(open)
	require.NoError(t, err)

	Wait(t, n.Name+" to boot", func(context.Context) error {
		_, err := os.Stat(n.Path("/run/booted-" + n.id()))
		return err
	})
	n.load(t, n.cluster.images...)
	n.StartKubelet(t)
	n.waitReadySince(t, booted)
}

// Replace starts a blank machine under the node's name, with new disks. The Node object is kept if
// it is still there.
func (n *Node) Replace(t T) {
	t.Helper()
	n.Stop(t)
	require.NoError(t, os.RemoveAll(n.diskLink("")))
	n.SetDisk(t, "/", n.cluster.NewDisk(t, DiskSpec{"ext4", cmp.Or(n.spec.RootSize, 16*Gi)}))
	for mountPoint, spec := range n.spec.Disks {
		n.SetDisk(t, mountPoint, n.cluster.NewDisk(t, spec))
	}
	n.Reboot(t)
}

// StopKubelet kills kubelet. Pods keep running.
func (n *Node) StopKubelet(t T) {
	t.Helper()
	n.Sh(t, `pid=$(cat /run/kubelet.pid); rm /run/kubelet.pid; kill -KILL $pid; while [ -e /proc/$pid ]; do sleep 0.1; done`)
}

// StartKubelet starts kubelet, and waits until it answers.
func (n *Node) StartKubelet(t T) {
	t.Helper()
	n.Sh(t, "echo >/run/start-kubelet")
	Wait(t, "kubelet on "+n.Name, func(ctx context.Context) error {
		return n.cluster.Client.CoreV1().RESTClient().Get().
			Resource("nodes").Name(n.Name).SubResource("proxy").Suffix("healthz").Do(ctx).Error()
	})
}

func (n *Node) waitReadySince(t T, since time.Time) {
	t.Helper()
	Wait(t, n.Name+" to be Ready", func(ctx context.Context) error {
		node, err := n.cluster.Client.CoreV1().Nodes().Get(ctx, n.Name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		for _, taint := range node.Spec.Taints {
			if taint.Key == corev1.TaintNodeNotReady || taint.Key == corev1.TaintNodeUnreachable {
				return fmt.Errorf("it has the taint %s", taint.Key)
			}
		}
		ready := Condition(node, corev1.NodeReady)
		fresh := !ready.LastHeartbeatTime.Time.Before(since.Truncate(time.Second))
		return Expect(fresh && ready.Status == corev1.ConditionTrue, "its condition is %v", ready)
	})
}

// Condition returns a node's condition, or the zero value.
func Condition(node *corev1.Node, kind corev1.NodeConditionType) corev1.NodeCondition {
	for _, condition := range node.Status.Conditions {
		if condition.Type == kind {
			return condition
		}
	}
	return corev1.NodeCondition{}
}

func (n *Node) writeFiles(t T) {
	t.Helper()
	c := n.cluster
	settings := map[string]string{
		"ID": n.id(), "Name": n.Name, "Hostname": n.hostname(), "IP": n.IP(), "Gateway": controlPlaneIP,
		"PodRange": n.podRange(), "KubeletDir": c.state.Config.kubeletDir(), "Logs": c.path("logs"),
		"Kubernetes": c.state.Tools["kubernetes"], "Runtime": c.state.Tools["runtime"],
	}
	for _, file := range template.Must(template.ParseFS(nodeFiles, "node/*")).Templates() {
		var content strings.Builder
		require.NoError(t, file.Execute(&content, settings))
		c.write(t, filepath.Join(n.id(), file.Name()), content.String())
	}
}
