package main

import (
	"errors"
	"flag"
	"fmt"
	"net"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/klog/v2"

	"github.com/berth-csi/berth/internal/admin"
	"github.com/berth-csi/berth/internal/manager"
	"github.com/berth-csi/berth/internal/pool"
	"github.com/berth-csi/berth/internal/server"
	"github.com/berth-csi/berth/internal/version"
)

// The CSI spec's limit.
const maxNodeIDBytes = 256

// options are the driver's flags.
type options struct {
	manager.Config
	socket, httpAddress        string
	pools, headrooms, ownDisks []string
}

func driverCommand() *cobra.Command {
	var o options
	command := &cobra.Command{
		Use:     "berth",
		Short:   "Serve node-local volumes over CSI",
		Example: "  berth --endpoint unix:///run/berth/csi.sock --node-id n1 --pool default=/var/lib/berth",
		Version: version.Version,
		Args:    cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			if err := o.complete(); err != nil {
				return err
			}
			return failed(serve(command.Context(), o))
		},
	}
	flags := command.Flags()
	flags.StringVar(&o.socket, "endpoint", "", "the CSI socket, as unix:///path/to/csi.sock")
	flags.StringVar(&o.Node, "node-id", "", "the node's name")
	flags.StringArrayVar(&o.pools, "pool", nil, "a pool, as NAME=PATH; repeat it for more")
	flags.StringArrayVar(&o.headrooms, "headroom", nil, "space for a pool to leave free, as NAME=20% or NAME=5Gi (default 20% of the node's own disk, 1% of any other)")
	flags.StringArrayVar(&o.ownDisks, "own-disk", nil, "the NAME of a pool that is never started on the node's own disk")
	flags.StringVar(&o.StateDir, "state-dir", defaultStateDir, "where the node remembers the pools that it has seen")
	flags.StringVar(&o.KubeletDir, "kubelet-dir", "", "kubelet's directory; with it the driver registers there")
	flags.StringVar(&o.httpAddress, "http-endpoint", "", "where to serve health checks and metrics, such as :9808")
	logFlags := flag.NewFlagSet("klog", flag.ContinueOnError)
	klog.InitFlags(logFlags)
	flags.AddGoFlag(logFlags.Lookup("v"))
	return command
}

// complete checks the flags, and puts them in their clean form.
func (o *options) complete() (err error) {
	if o.socket, err = server.SocketPath(o.socket); err != nil {
		return fmt.Errorf("--endpoint: %w", err)
	}
	if o.Node = strings.TrimSpace(o.Node); o.Node == "" || len(o.Node) > maxNodeIDBytes {
		return fmt.Errorf("--node-id is required: give the node's name, of at most %d bytes", maxNodeIDBytes)
	}
	if o.Pools, err = pool.ParseSettings(o.pools, o.headrooms, o.ownDisks); err != nil {
		return err
	}
	if o.StateDir, err = cleanDir("--state-dir", o.StateDir); err != nil {
		return err
	}
	if _, err := server.SocketPath(admin.Socket(o.StateDir)); err != nil {
		return fmt.Errorf("--state-dir: %w", err)
	}
	for _, p := range o.Pools {
		if pool.Within(o.StateDir, p.Path) || pool.Within(p.Path, filepath.Join(o.StateDir, "pools")) {
			return fmt.Errorf("--state-dir overlaps pool %q, and would be lost with it: choose a directory on the node's own disk", p.Name)
		}
	}
	if o.KubeletDir != "" {
		if o.KubeletDir, err = cleanDir("--kubelet-dir", o.KubeletDir); err != nil {
			return err
		}
	}
	if _, _, err := net.SplitHostPort(o.httpAddress); o.httpAddress != "" && err != nil {
		return errors.New("--http-endpoint needs a port: write :9808 or 127.0.0.1:9808")
	}
	return nil
}

func cleanDir(flag, path string) (string, error) {
	if path = filepath.Clean(strings.TrimSpace(path)); !filepath.IsAbs(path) {
		return "", fmt.Errorf("%s is %q: give an absolute path", flag, path)
	}
	return path, nil
}
