package server

import (
	"context"
	"errors"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/berth-csi/berth/internal/volume"
)

var kindCodes = []struct {
	kind error
	code codes.Code
}{
	{volume.ErrInvalid, codes.InvalidArgument},
	{volume.ErrNotFound, codes.NotFound},
	{volume.ErrConflict, codes.AlreadyExists},
	{volume.ErrBusy, codes.Aborted},
	{volume.ErrPageToken, codes.Aborted},
	{volume.ErrPrecondition, codes.FailedPrecondition},
	{volume.ErrNoRoom, codes.ResourceExhausted},
	{volume.ErrOutOfRange, codes.OutOfRange},
	{volume.ErrUnavailable, codes.Unavailable},
	{context.DeadlineExceeded, codes.DeadlineExceeded},
	{context.Canceled, codes.Canceled},
}

func giveCode(ctx context.Context, req any, info *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (any, error) {
	resp, err := handler(ctx, req)
	if _, coded := status.FromError(err); coded {
		return resp, err
	}
	return nil, status.Error(forCaller(info.FullMethod, codeOf(err)), err.Error())
}

func codeOf(err error) codes.Code {
	for _, row := range kindCodes {
		if errors.Is(err, row.kind) {
			return row.code
		}
	}
	return codes.Internal
}

// forCaller replaces the codes that would leave a method's caller stuck.
func forCaller(method string, code codes.Code) codes.Code {
	switch {
	case method == csi.Controller_ControllerExpandVolume_FullMethodName && code == codes.ResourceExhausted:
		// csi-resizer would keep asking for the old size after the user has lowered it.
		return codes.OutOfRange
	case method == csi.Controller_CreateSnapshot_FullMethodName && code == codes.ResourceExhausted:
		// csi-snapshotter would take the snapshot to be under way, and never let it be deleted.
		return codes.FailedPrecondition
	case method == csi.Node_NodeExpandVolume_FullMethodName && code != codes.InvalidArgument && code != codes.NotFound:
		// After any other code kubelet does not start the pod.
		return codes.FailedPrecondition
	}
	return code
}
