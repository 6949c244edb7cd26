package crash

import (
	"slices"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/berth-csi/berth/test/harness/sandbox"
)

// Other codes would make a sidecar give up or go to another node, which no crash may cause.
var passing = []codes.Code{codes.Aborted, codes.Unavailable, codes.Internal, codes.FailedPrecondition}

// retry repeats a call as the sidecars and kubelet do, until it succeeds or the node crashes.
func (n *Node) retry(call func() error) error {
	for deadline := time.Now().Add(sandbox.Patience / 2); ; time.Sleep(10 * time.Millisecond) {
		err := call()
		switch {
		case err == nil:
			return nil
		case n.down.Load():
			return errCrashed
		case !slices.Contains(passing, status.Code(err)) || time.Now().After(deadline):
			return err
		}
	}
}
