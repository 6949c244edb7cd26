package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"
	"k8s.io/klog/v2"

	"github.com/berth-csi/berth/internal/admin"
	"github.com/berth-csi/berth/internal/linux/durable"
	"github.com/berth-csi/berth/internal/manager"
	"github.com/berth-csi/berth/internal/metrics"
	"github.com/berth-csi/berth/internal/report"
	"github.com/berth-csi/berth/internal/server"
	"github.com/berth-csi/berth/internal/version"
	"github.com/berth-csi/berth/pkg/controller"
	"github.com/berth-csi/berth/pkg/identity"
	"github.com/berth-csi/berth/pkg/node"
)

// listeners are opened before any pool is, so that a second driver stops before it has touched one.
type listeners struct {
	csi, admin, http, kubelet net.Listener
	registrar                 *server.Registrar
}

func (l *listeners) open(o options) (err error) {
	if o.KubeletDir != "" {
		if l.registrar, err = server.NewRegistrar(o.KubeletDir, o.socket); err != nil {
			return err
		}
	}
	if l.csi, err = server.Listen(o.socket); err != nil {
		return err
	}
	if err := durable.MkdirAll(o.StateDir, 0o700); err != nil {
		return fmt.Errorf("--state-dir cannot be used: %w", err)
	}
	if l.admin, err = server.Listen(admin.Socket(o.StateDir)); err != nil {
		return err
	}
	if o.httpAddress != "" {
		if l.http, err = net.Listen("tcp", o.httpAddress); err != nil {
			return err
		}
	}
	if l.registrar != nil {
		l.kubelet, err = l.registrar.Listen()
	}
	return err
}

func (l *listeners) close() {
	for _, listener := range []net.Listener{l.kubelet, l.http, l.admin, l.csi} {
		if listener != nil {
			_ = listener.Close()
		}
	}
}

func (l *listeners) registered() bool { return l.registrar != nil && l.registrar.Registered() }

// alive fails if a socket has been removed, as by a reset of kubelet. A restart makes it again.
func (l *listeners) alive() error {
	for _, listener := range []net.Listener{l.csi, l.admin, l.kubelet} {
		if listener == nil {
			continue
		}
		if _, err := os.Lstat(listener.Addr().String()); err != nil {
			return err
		}
	}
	return nil
}

func (l *listeners) ready() error {
	if l.registrar != nil && !l.registered() {
		return errors.New("kubelet has not registered the driver: see kubelet's log, and check the chart's kubeletDir")
	}
	return l.alive()
}

func serve(ctx context.Context, o options) error {
	var l listeners
	defer l.close()
	if err := l.open(o); err != nil {
		return err
	}
	servers, ctx := errgroup.WithContext(ctx)
	volumes, err := manager.New(ctx, o.Config)
	if err != nil {
		return err
	}
	defer volumes.Close()
	measured := metrics.New(volumes)

	servers.Go(func() error { return server.Serve(ctx, csiServer(volumes, measured), l.csi) })
	servers.Go(func() error { return server.ServeHTTP(ctx, admin.Handler(volumes, l.registered), l.admin) })
	if l.http != nil {
		servers.Go(func() error { return server.ServeHTTP(ctx, httpHandler(&l, volumes, measured), l.http) })
	}
	if l.kubelet != nil {
		servers.Go(func() error { return l.registrar.Serve(ctx, l.kubelet) })
	}
	klog.InfoS("Serving", "version", version.Version, "node", o.Node, "socket", o.socket)
	return servers.Wait()
}

func csiServer(volumes *manager.Manager, measured *metrics.Metrics) *grpc.Server {
	s := server.NewGRPC(measured.Intercept)
	csi.RegisterIdentityServer(s, identity.New(
		identity.Service(csi.PluginCapability_Service_CONTROLLER_SERVICE),
		identity.Service(csi.PluginCapability_Service_VOLUME_ACCESSIBILITY_CONSTRAINTS),
		identity.OnlineExpansion(),
	))
	csi.RegisterControllerServer(s, controller.New(volumes))
	csi.RegisterNodeServer(s, node.New(volumes))
	return s
}

func httpHandler(l *listeners, volumes *manager.Manager, measured *metrics.Metrics) http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET /healthz", server.Check(l.alive))
	mux.Handle("GET /readyz", server.Check(l.ready))
	mux.Handle("GET /metrics", measured.Handler())
	mux.Handle("GET "+report.PoolsPath, server.JSON(func(r *http.Request) ([]report.Pool, error) {
		return volumes.Pools(r.Context()), nil
	}))
	mux.Handle("GET "+report.PlacementPath+"{id}", server.JSON(func(r *http.Request) (report.Placement, error) {
		return volumes.Placement(r.Context(), r.PathValue("id"))
	}))
	return mux
}
