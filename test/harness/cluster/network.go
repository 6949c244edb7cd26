package cluster

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"
)

// The control plane's network namespace has the bridge that joins the workers, and routes between
// their pods. It answers at the address of the Service "kubernetes" itself, so the cluster runs no
// kube-proxy, and has no other Service and no DNS.
const (
	controlPlaneIP = "10.200.0.1"
	serviceRange   = "10.96.0.0/24"
	apiServiceIP   = "10.96.0.1"
)

func (c *Cluster) startNetwork(t T) {
	t.Helper()
	holder := exec.Command("sleep", "infinity")
	holder.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET}
	c.Spawn(t, "network", holder)
	c.ip(t,
		"link set lo up",
		"address add "+apiServiceIP+"/32 dev lo",
		// A bridge with no address of its own changes it as workers come and go.
		"link add workers address 02:00:00:00:00:01 up type bridge",
		"address add "+controlPlaneIP+"/24 dev workers",
	)
	Output(t, c.Command("sh", "-c", "echo 1 >/proc/sys/net/ipv4/ip_forward"))
}

// IP is the node's address.
func (n *Node) IP() string { return fmt.Sprintf("10.200.0.%d", n.number+1) }

func (n *Node) podRange() string { return fmt.Sprintf("10.244.%d.0/24", n.number) }

func (n *Node) plugIn(t T) {
	t.Helper()
	pid := n.cluster.pid(n.id())
	n.cluster.ip(t,
		fmt.Sprintf("link add node%s up master workers type veth peer name eth0 address 02:00:00:00:01:%02x netns %s", pid, n.number, pid),
		"route replace "+n.podRange()+" via "+n.IP(),
	)
}

func (c *Cluster) ip(t T, commands ...string) {
	t.Helper()
	cmd := c.Command("ip", "-batch", "-")
	cmd.Stdin = strings.NewReader(strings.Join(commands, "\n"))
	Output(t, cmd)
}

func (c *Cluster) networkPath() string {
	return "/proc/" + c.pid("network") + "/ns/net"
}

// Dial connects to the IP address of a pod, a node or the control plane.
func (c *Cluster) Dial(ctx context.Context, network, address string) (net.Conn, error) {
	namespace, err := os.Open(c.networkPath())
	if err != nil {
		return nil, err
	}
	defer namespace.Close()
	var conn net.Conn
	var dialing sync.WaitGroup
	dialing.Go(func() {
		// Never unlocked, so that the thread ends with the goroutine.
		runtime.LockOSThread()
		if err = unix.Setns(int(namespace.Fd()), unix.CLONE_NEWNET); err == nil {
			conn, err = new(net.Dialer).DialContext(ctx, network, address)
		}
	})
	dialing.Wait()
	return conn, err
}

// HTTP returns a client that reaches what Dial does.
func (c *Cluster) HTTP() *http.Client {
	return &http.Client{Transport: &http.Transport{DialContext: c.Dial, DisableKeepAlives: true}, Timeout: Patience}
}

func noProxy(*http.Request) (*url.URL, error) { return nil, nil }
