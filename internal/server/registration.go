package server

import (
	"context"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"sync/atomic"

	"k8s.io/klog/v2"
	registration "k8s.io/kubelet/pkg/apis/pluginregistration/v1"

	"github.com/berth-csi/berth/internal/volume"
)

// Registrar tells kubelet where the driver is. kubelet finds its socket by itself, after a restart too.
type Registrar struct {
	registration.UnimplementedRegistrationServer
	socket, driverSocket string
	registered           atomic.Bool
}

// NewRegistrar returns the registrar of a driver's socket, which kubelet sees under the same path.
func NewRegistrar(kubeletDir, driverSocket string) (*Registrar, error) {
	registry := filepath.Join(kubeletDir, "plugins_registry")
	if info, err := os.Stat(registry); err != nil || !info.IsDir() {
		return nil, fmt.Errorf("%s has no plugins_registry, so it is not kubelet's directory: set the chart's kubeletDir (--kubelet-dir) to kubelet's --root-dir", kubeletDir)
	}
	return &Registrar{socket: filepath.Join(registry, volume.DriverName+"-reg.sock"), driverSocket: driverSocket}, nil
}

// Listen opens the socket that kubelet watches for.
func (r *Registrar) Listen() (net.Listener, error) { return Listen(r.socket) }

// Serve answers kubelet until ctx ends.
func (r *Registrar) Serve(ctx context.Context, listener net.Listener) error {
	server := NewGRPC()
	registration.RegisterRegistrationServer(server, r)
	return Serve(ctx, server, listener)
}

// Registered reports whether kubelet has accepted the driver.
func (r *Registrar) Registered() bool { return r.registered.Load() }

// GetInfo names the driver and its socket.
func (r *Registrar) GetInfo(context.Context, *registration.InfoRequest) (*registration.PluginInfo, error) {
	return &registration.PluginInfo{
		Type: registration.CSIPlugin, Name: volume.DriverName, Endpoint: r.driverSocket, SupportedVersions: []string{"1.0.0"},
	}, nil
}

// NotifyRegistrationStatus notes kubelet's verdict. After a refusal kubelet tries again by itself.
func (r *Registrar) NotifyRegistrationStatus(_ context.Context, status *registration.RegistrationStatus) (*registration.RegistrationStatusResponse, error) {
	r.registered.Store(status.GetPluginRegistered())
	klog.InfoS("kubelet answered the registration", "registered", status.GetPluginRegistered(), "error", status.GetError())
	return &registration.RegistrationStatusResponse{}, nil
}
