// Package cluster runs a real Kubernetes cluster on this machine, for tests, benchmarks and the demo.
//
// A cluster has a network with no route out, cgroups of its own, and a directory that holds its
// disks, logs and state. Each worker is a set of namespaces with containerd and kubelet. Any number
// of clusters can run at once. All of it needs root.
package cluster

import (
	"crypto/rand"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"

	"github.com/stretchr/testify/require"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/berth-csi/berth/test/harness/sandbox"
)

// DirVariable is the environment variable in which bin/in-cluster names its cluster's directory.
const DirVariable = "BERTH_CLUSTER"

const stateFile = "state.json"

// T is a test, or what sandbox.Scope gives a program.
type T = sandbox.T

// Cluster is a running cluster. Its clients are the admin's.
type Cluster struct {
	Dir     string
	Client  kubernetes.Interface
	Dynamic dynamic.Interface
	REST    *rest.Config
	Workers []*Node

	state state
	// images are the archives that every worker loads.
	images []string
	guard  *guard
	plugin sync.Once
}

// state is what another process needs to use or remove the cluster.
type state struct {
	Config  Config
	Cgroups cgroups
	// Tools are directories, by their names in scripts/tool.sh.
	Tools map[string]string
}

// Start starts a cluster that lasts until the test ends.
func Start(t T, config Config) *Cluster {
	t.Helper()
	c := Open(t, Dir(t, strings.ToLower(rand.Text()[:8])), config)
	t.Cleanup(func() {
		if t.Failed() {
			c.logTails(t)
		}
		require.NoError(t, c.Close())
	})
	return c
}

// Dir returns the directory for a cluster of that name.
func Dir(t T, name string) string {
	t.Helper()
	cache, err := os.UserCacheDir()
	require.NoError(t, err)
	return filepath.Join(cache, "berth", "clusters", name)
}

// Open starts a cluster in a new directory. It lasts until Close, or until this process ends.
func Open(t T, dir string, config Config) *Cluster {
	t.Helper()
	require.Zero(t, os.Geteuid(), "a test cluster needs root")
	c := &Cluster{Dir: dir, state: state{Config: config, Tools: map[string]string{}}}
	for _, name := range []string{"kubernetes", "helm", "runtime"} {
		c.state.Tools[name] = Tool(t, name)
	}
	c.images = c.baseImages(t)
	RemoveAbandoned(t)
	c.create(t)
	started := false
	defer func() {
		if !started {
			c.logTails(t)
			require.NoError(t, c.Close())
		}
	}()

	t.Logf("Starting a control plane and %d workers in %s", len(config.Workers), dir)
	c.startNetwork(t)
	c.writeCredentials(t)
	c.connect(t)
	c.startControlPlane(t)
	together(t, c.Workers, func(n *Node) { n.Replace(t) })
	if config.Snapshots {
		c.installSnapshotController(t)
	}
	if !config.WithoutBerth {
		t.Logf("Installing Berth from deploy/chart")
		c.Install(t)
	}
	started = true
	return c
}

// Resume returns the cluster that another process left running in a directory, brought up to the
// checkout's image and chart, or nil if none runs there.
func Resume(t T, dir string) *Cluster {
	t.Helper()
	c, err := load(dir)
	if err != nil || len(c.state.Cgroups.child("kube-apiserver").deepestFirst()) == 0 {
		return nil
	}
	c.connect(t)
	c.reload(t)
	return c
}

func load(dir string) (*Cluster, error) {
	c := &Cluster{Dir: dir}
	data, err := os.ReadFile(c.path(stateFile))
	if err != nil {
		return nil, err
	}
	return c, json.Unmarshal(data, &c.state)
}

func (c *Cluster) create(t T) {
	t.Helper()
	require.NoError(t, os.MkdirAll(filepath.Dir(c.Dir), 0o700))
	require.NoError(t, os.Mkdir(c.Dir, 0o700))
	var err error
	c.state.Cgroups, err = ownCgroups("berth-" + filepath.Base(c.Dir))
	require.NoError(t, err)
	data, err := json.Marshal(c.state)
	require.NoError(t, err)
	c.write(t, stateFile, string(data))
	c.guard = startGuard(t, c.Dir)

	require.NoError(t, c.state.Cgroups.createParent())
	for _, dir := range []string{"bin", "disks", "logs", "pids"} {
		require.NoError(t, os.Mkdir(c.path(dir), 0o700))
	}
	Output(t, exec.Command("ln", "--symbolic", c.tool("kubernetes", "bin/kubectl"), c.tool("helm", "bin/helm"), c.path("bin")))
}

func (c *Cluster) connect(t T) {
	t.Helper()
	var err error
	c.REST, err = clientcmd.BuildConfigFromFlags("", c.Kubeconfig())
	require.NoError(t, err)
	c.REST.Dial, c.REST.Proxy = c.Dial, noProxy
	c.REST.QPS = -1
	c.REST.WarningHandler = rest.NoWarnings{}
	c.Client = kubernetes.NewForConfigOrDie(c.REST)
	c.Dynamic = dynamic.NewForConfigOrDie(c.REST)
	for i, worker := range c.state.Config.Workers {
		c.Workers = append(c.Workers, &Node{Name: worker.Name, cluster: c, number: i + 1, spec: worker})
	}
}

// Kubeconfig is the admin's. It works only in the cluster's network: see Command.
func (c *Cluster) Kubeconfig() string {
	return c.path("admin.kubeconfig")
}

// Node returns the worker of that name, or nil.
func (c *Cluster) Node(name string) *Node {
	for _, n := range c.Workers {
		if n.Name == name {
			return n
		}
	}
	return nil
}

func (c *Cluster) path(elements ...string) string {
	return filepath.Join(c.Dir, filepath.Join(elements...))
}

func (c *Cluster) tool(name, path string) string {
	return filepath.Join(c.state.Tools[name], path)
}

func (c *Cluster) write(t T, name, content string) {
	t.Helper()
	require.NoError(t, os.MkdirAll(filepath.Dir(c.path(name)), 0o700))
	require.NoError(t, os.WriteFile(c.path(name), []byte(content), 0o600))
}
