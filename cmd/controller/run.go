package main

import (
	"context"
	"fmt"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/container-storage-interface/spec/lib/go/csi"
	snapshotclient "github.com/kubernetes-csi/external-snapshotter/client/v8/clientset/versioned/typed/volumesnapshot/v1"
	"golang.org/x/sync/errgroup"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"

	"github.com/berth-csi/berth/internal/cluster/contents"
	"github.com/berth-csi/berth/internal/cluster/drivers"
	"github.com/berth-csi/berth/internal/cluster/growth"
	"github.com/berth-csi/berth/internal/cluster/mirror"
	"github.com/berth-csi/berth/internal/cluster/notice"
	"github.com/berth-csi/berth/internal/cluster/reconcile"
	"github.com/berth-csi/berth/internal/cluster/steer"
	"github.com/berth-csi/berth/internal/cluster/unserved"
	"github.com/berth-csi/berth/internal/server"
	"github.com/berth-csi/berth/internal/version"
	"github.com/berth-csi/berth/pkg/identity"
)

func run(ctx context.Context, opts options) error {
	client, snapshots, err := connect()
	if err != nil {
		return err
	}
	cluster := mirror.New(client, snapshots.RESTClient(), opts.namespace)
	nodes := drivers.New(cluster)
	board := notice.NewBoard(ctx, client.CoreV1())
	loops := []*reconcile.Loop{
		steer.NewLoop(cluster, client.CoreV1(), nodes, board),
		unserved.NewLoop(cluster, nodes, board),
		contents.NewLoop(cluster, snapshots.VolumeSnapshotContents(), board),
	}

	var ready atomic.Bool
	group, ctx := errgroup.WithContext(ctx)
	if opts.httpEndpoint != "" {
		group.Go(func() error { return serveHealth(ctx, opts.httpEndpoint, &ready) })
	}
	if opts.snapshots {
		cluster.StartSnapshots(ctx)
	}
	if cluster.Start(ctx) {
		for _, loop := range loops {
			group.Go(func() error { loop.Run(ctx); return nil })
		}
		group.Go(func() error { return serveCSI(ctx, opts.endpoint, growth.NewVetter(cluster, nodes)) })
		ready.Store(true)
		klog.InfoS("Ready", "version", version.Version, "snapshots", opts.snapshots)
	}
	return group.Wait()
}

func connect() (kubernetes.Interface, snapshotclient.SnapshotV1Interface, error) {
	config, err := rest.InClusterConfig()
	if err != nil {
		return nil, nil, fmt.Errorf("berth-controller runs in a pod, as the chart installs it: %w", err)
	}
	// Steering races the scheduler, so a burst of claims must not queue here.
	config.QPS, config.Burst = 200, 400
	client, err := kubernetes.NewForConfig(config)
	if err != nil {
		return nil, nil, err
	}
	snapshots, err := snapshotclient.NewForConfig(config)
	return client, snapshots, err
}

func serveCSI(ctx context.Context, endpoint string, vetter *growth.Vetter) error {
	listener, err := server.Listen(endpoint)
	if err != nil {
		return err
	}
	grpcServer := server.NewGRPC()
	csi.RegisterIdentityServer(grpcServer, identity.New(identity.Service(csi.PluginCapability_Service_CONTROLLER_SERVICE), identity.OnlineExpansion()))
	csi.RegisterControllerServer(grpcServer, growth.NewServer(vetter))
	return server.Serve(ctx, grpcServer, listener)
}

func serveHealth(ctx context.Context, address string, ready *atomic.Bool) error {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /healthz", func(http.ResponseWriter, *http.Request) {})
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if !ready.Load() {
			http.Error(w, "still reading the cluster's objects", http.StatusServiceUnavailable)
		}
	})
	httpServer := &http.Server{Addr: address, Handler: mux, ReadHeaderTimeout: 10 * time.Second}
	context.AfterFunc(ctx, func() { _ = httpServer.Close() })
	if err := httpServer.ListenAndServe(); ctx.Err() == nil {
		return err
	}
	return nil
}
