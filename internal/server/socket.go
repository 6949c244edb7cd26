package server

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"strings"
	"time"

	"google.golang.org/grpc"
)

const (
	maxSocketPathBytes = 107
	// Well inside the 30 s that kubelet gives a pod. A call that is cut short is as safe as a crash.
	stopGrace = 10 * time.Second
)

// SocketPath returns the path that an endpoint names.
func SocketPath(endpoint string) (string, error) {
	path := strings.TrimSpace(endpoint)
	if scheme, rest, found := strings.Cut(path, ":"); found && strings.EqualFold(scheme, "unix") {
		path = rest
	}
	if !filepath.IsAbs(path) {
		return "", fmt.Errorf("endpoint %q is not a Unix socket: write unix:///path/to/csi.sock", endpoint)
	}
	if path = filepath.Clean(path); len(path) > maxSocketPathBytes {
		return "", fmt.Errorf("the socket %s has a path of %d bytes: shorten it to at most %d", path, len(path), maxSocketPathBytes)
	}
	return path, nil
}

// Listen opens a Unix socket. It replaces one that a dead process left, and nothing else.
func Listen(endpoint string) (net.Listener, error) {
	path, err := SocketPath(endpoint)
	if err != nil {
		return nil, err
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o750); err != nil {
		return nil, err
	}
	if info, err := os.Lstat(path); err == nil {
		if info.Mode().Type() != fs.ModeSocket {
			return nil, fmt.Errorf("%s exists and is not a socket: choose another path", path)
		}
		if conn, err := net.Dial("unix", path); err == nil {
			return nil, errors.Join(fmt.Errorf("another process is serving on %s: stop it, or choose another path", path), conn.Close())
		}
		if err := os.Remove(path); err != nil {
			return nil, err
		}
	}
	return net.Listen("unix", path)
}

// Serve serves until ctx ends, and then gives the calls under way a moment to finish.
func Serve(ctx context.Context, server *grpc.Server, listener net.Listener) error {
	served := make(chan error, 1)
	go func() { served <- server.Serve(listener) }()
	select {
	case err := <-served:
		return err
	case <-ctx.Done():
	}
	go server.GracefulStop()
	select {
	case <-served:
	case <-time.After(stopGrace):
	}
	return nil
}
