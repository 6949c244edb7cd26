// Package server owns what listens: sockets, the gRPC server with its logs and error codes,
// registration with kubelet, and the HTTP endpoint.
package server

import (
	"context"
	"path"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/status"
	"k8s.io/klog/v2"
)

// Far above any real request, and small enough that a wrong one is refused at once.
const maxRequestBytes = 1 << 20

// A new goroutine spends a tenth of a short call on growing its stack. These keep theirs. They are no
// limit: when all are busy, a call gets a new one.
const workers = 16

// NewGRPC returns a server that logs calls and gives errors their codes. The extra interceptors see the codes.
func NewGRPC(extra ...grpc.UnaryServerInterceptor) *grpc.Server {
	return grpc.NewServer(
		grpc.MaxRecvMsgSize(maxRequestBytes),
		grpc.NumStreamWorkers(workers),
		grpc.ChainUnaryInterceptor(extra...),
		grpc.ChainUnaryInterceptor(logCall, giveCode),
	)
}

// logCall never logs a request: besides its secrets, its mount options may be confidential.
func logCall(ctx context.Context, req any, info *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (any, error) {
	start := time.Now()
	resp, err := handler(ctx, req)
	method := path.Base(info.FullMethod)
	if err != nil {
		failure := status.Convert(err)
		klog.InfoS("Call failed", "method", method, "subject", subject(req), "code", failure.Code(), "message", failure.Message())
	} else if log := klog.V(2); log.Enabled() {
		log.InfoS("Call served", "method", method, "subject", subject(req), "took", time.Since(start))
	}
	return resp, err
}

// subject returns the name or the ID that a request is about.
func subject(req any) string {
	var text string
	switch r := req.(type) {
	case interface{ GetName() string }:
		text = r.GetName()
	case interface{ GetVolumeId() string }:
		text = r.GetVolumeId()
	case interface{ GetSnapshotId() string }:
		text = r.GetSnapshotId()
	}
	const longest = 140
	return text[:min(len(text), longest)]
}
