// Package identity is the CSI identity service of the driver and of berth-controller.
package identity

import (
	"context"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/berth-csi/berth/internal/version"
	"github.com/berth-csi/berth/internal/volume"
)

// Server is the identity service.
type Server struct {
	csi.UnimplementedIdentityServer
	capabilities []*csi.PluginCapability
}

// New returns a service that advertises the given capabilities.
func New(capabilities ...*csi.PluginCapability) *Server {
	return &Server{capabilities: capabilities}
}

// Service is the capability to serve one kind of call.
func Service(kind csi.PluginCapability_Service_Type) *csi.PluginCapability {
	return &csi.PluginCapability{Type: &csi.PluginCapability_Service_{Service: &csi.PluginCapability_Service{Type: kind}}}
}

// OnlineExpansion is the capability to grow a volume that is in use.
func OnlineExpansion() *csi.PluginCapability {
	return &csi.PluginCapability{Type: &csi.PluginCapability_VolumeExpansion_{
		VolumeExpansion: &csi.PluginCapability_VolumeExpansion{Type: csi.PluginCapability_VolumeExpansion_ONLINE},
	}}
}

// GetPluginInfo names the driver.
func (*Server) GetPluginInfo(context.Context, *csi.GetPluginInfoRequest) (*csi.GetPluginInfoResponse, error) {
	return &csi.GetPluginInfoResponse{Name: volume.DriverName, VendorVersion: version.Version}, nil
}

// GetPluginCapabilities lists what New was given.
func (s *Server) GetPluginCapabilities(context.Context, *csi.GetPluginCapabilitiesRequest) (*csi.GetPluginCapabilitiesResponse, error) {
	return &csi.GetPluginCapabilitiesResponse{Capabilities: s.capabilities}, nil
}

// Probe answers as soon as calls are served. A bad pool is no reason to restart the driver.
func (*Server) Probe(context.Context, *csi.ProbeRequest) (*csi.ProbeResponse, error) {
	return &csi.ProbeResponse{Ready: wrapperspb.Bool(true)}, nil
}
