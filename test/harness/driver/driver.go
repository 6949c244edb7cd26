// Package driver runs the real berth binary in a sandbox, and calls it as the sidecars and kubelet do.
package driver

import (
	"cmp"
	"context"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"time"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/berth-csi/berth/internal/volume"
	"github.com/berth-csi/berth/test/harness/sandbox"
	"github.com/berth-csi/berth/test/harness/scratch"
)

// Config is how a driver is started. A test may change it between a stop and the next start.
type Config struct {
	// Pools maps names to paths.
	Pools map[string]string
	// NodeID is "n1" unless set.
	NodeID string
	// StateDir is a new directory unless set.
	StateDir string
	// Args and Env are added to the usual ones.
	Args []string
	Env  []string
	// Launch, if set, starts the process in place of cmd.Start.
	Launch func(cmd *exec.Cmd) error
}

// Driver is one node's driver, running or not. Its clients last across restarts, and a call without
// a deadline gets one of sandbox.Patience.
type Driver struct {
	Config
	// Dir holds the socket, the log and PodsDir.
	Dir        string
	Conn       *grpc.ClientConn
	Identity   csi.IdentityClient
	Controller csi.ControllerClient
	Node       csi.NodeClient

	t       sandbox.T
	process *process
}

// StartOn starts a driver whose default pool is the directory "pool" of a scratch filesystem.
func StartOn(t sandbox.T, disk *scratch.Filesystem, args ...string) *Driver {
	t.Helper()
	return Start(t, Config{Pools: map[string]string{volume.DefaultPool: disk.Join("pool")}, Args: args})
}

// Start is New, then Driver.Start.
func Start(t sandbox.T, config Config) *Driver {
	t.Helper()
	d := New(t, config)
	d.Start()
	return d
}

// New prepares a driver without starting it. When the test ends it is stopped and its mounts are
// released, and if the test failed the end of its log is shown.
func New(t sandbox.T, config Config) *Driver {
	t.Helper()
	d := &Driver{Config: config, Dir: sandbox.Dir(t), t: t}
	d.NodeID = cmp.Or(d.NodeID, "n1")
	d.StateDir = cmp.Or(d.StateDir, filepath.Join(d.Dir, "state"))
	require.NoError(t, os.Mkdir(d.PodsDir(), 0o755))
	conn, err := grpc.NewClient(d.Endpoint(),
		grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithUnaryInterceptor(withDeadline),
		grpc.WithConnectParams(grpc.ConnectParams{
			Backoff:           backoff.Config{BaseDelay: 10 * time.Millisecond, Multiplier: 1, MaxDelay: 10 * time.Millisecond},
			MinConnectTimeout: sandbox.Patience,
		}))
	require.NoError(t, err)
	d.Conn, d.Identity, d.Controller, d.Node = conn, csi.NewIdentityClient(conn), csi.NewControllerClient(conn), csi.NewNodeClient(conn)
	t.Cleanup(d.close)
	return d
}

// Endpoint returns the address of the CSI socket.
func (d *Driver) Endpoint() string { return "unix://" + filepath.Join(d.Dir, "csi.sock") }

// PodsDir returns the directory for staging and target paths.
func (d *Driver) PodsDir() string { return filepath.Join(d.Dir, "pods") }

// Command returns the command that Start runs, for a test that expects it to fail.
func (d *Driver) Command() *exec.Cmd {
	args := []string{"--endpoint", d.Endpoint(), "--node-id", d.NodeID, "--state-dir", d.StateDir}
	for _, name := range slices.Sorted(maps.Keys(d.Pools)) {
		args = append(args, "--pool", name+"="+d.Pools[name])
	}
	cmd := exec.Command(Binary(d.t), append(args, d.Args...)...)
	cmd.Env = append(os.Environ(), d.Env...)
	return cmd
}

func withDeadline(ctx context.Context, method string, request, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption) error {
	if _, ok := ctx.Deadline(); !ok {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, sandbox.Patience)
		defer cancel()
	}
	return invoke(ctx, method, request, reply, conn, options...)
}
