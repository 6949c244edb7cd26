// Command berth-controller vets the growth of volumes for csi-resizer, steers restores and clones to
// their source's node, and explains claims that no node can serve.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"k8s.io/klog/v2"

	"github.com/berth-csi/berth/internal/version"
)

type options struct {
	endpoint     string
	namespace    string
	httpEndpoint string
	snapshots    bool
}

func main() {
	var opts options
	flag.StringVar(&opts.endpoint, "endpoint", "unix:///csi/csi.sock", "the CSI socket to serve for csi-resizer")
	flag.StringVar(&opts.namespace, "namespace", "berth-system", "the namespace of the driver's pods")
	flag.StringVar(&opts.httpEndpoint, "http-endpoint", "", "the address that serves /healthz and /readyz, such as :9808")
	flag.BoolVar(&opts.snapshots, "snapshots", false, "steer restores and label pre-provisioned snapshots; needs the snapshot CRDs")
	showVersion := flag.Bool("version", false, "print the version and exit")
	logging := flag.NewFlagSet("klog", flag.ExitOnError)
	klog.InitFlags(logging)
	flag.Var(logging.Lookup("v").Value, "v", "how much to log, as a `level` from 0")
	flag.Parse()

	switch {
	case flag.NArg() > 0:
		fmt.Fprintf(os.Stderr, "unexpected argument %q: berth-controller takes only flags; see --help\n", flag.Arg(0))
		os.Exit(2)
	case *showVersion:
		fmt.Println("berth-controller", version.Version)
		return
	}

	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, os.Interrupt)
	err := run(ctx, opts)
	stop()
	if err != nil && !errors.Is(err, context.Canceled) {
		klog.ErrorS(err, "Stopped")
		klog.FlushAndExit(klog.ExitFlushTimeout, 1)
	}
}
