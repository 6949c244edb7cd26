// Package admin owns the socket through which berth's subcommands ask the running driver. Only root on
// the node can reach it.
package admin

import (
	"errors"
	"net/http"
	"path/filepath"
	"strings"

	"github.com/berth-csi/berth/internal/manager"
	"github.com/berth-csi/berth/internal/report"
	"github.com/berth-csi/berth/internal/server"
	"github.com/berth-csi/berth/internal/volume"
)

// The requests. Each takes what it is about in the query, as "subject": words with spaces between.
const (
	Report     = "report"
	ForgetPool = "forget-pool"
	Delete     = "delete"
	SetClaim   = "set-claim"
	Check      = "check"
	Repair     = "repair"
)

// Socket is where the driver with a state directory listens.
func Socket(stateDir string) string { return filepath.Join(stateDir, "admin.sock") }

// Handler answers the requests.
func Handler(volumes *manager.Manager, registered func() bool) http.Handler {
	mux := http.NewServeMux()
	mux.Handle("POST /"+Report, server.JSON(func(r *http.Request) (report.Node, error) {
		node := volumes.Report(r.Context())
		node.Registered = registered()
		return node, nil
	}))
	mux.Handle("POST /"+ForgetPool, server.JSON(func(r *http.Request) (struct{}, error) {
		return struct{}{}, volumes.ForgetPool(r.Context(), subject(r))
	}))
	mux.Handle("POST /"+Delete, aboutVolume(func(r *http.Request, id volume.ID) (struct{}, error) {
		if err := volumes.Delete(r.Context(), id); !errors.Is(err, volume.ErrNotFound) {
			return struct{}{}, err
		}
		return struct{}{}, nil
	}))
	mux.Handle("POST /"+SetClaim, aboutVolume(func(r *http.Request, id volume.ID) (struct{}, error) {
		_, text, _ := strings.Cut(subject(r), " ")
		claim, err := volume.ParseClaim(text)
		if err != nil {
			return struct{}{}, err
		}
		return struct{}{}, volumes.SetClaim(r.Context(), id, claim)
	}))
	for request, repair := range map[string]bool{Check: false, Repair: true} {
		mux.Handle("POST /"+request, aboutVolume(func(r *http.Request, id volume.ID) (report.Check, error) {
			return volumes.Check(r.Context(), id, repair)
		}))
	}
	mux.Handle("POST /"+Move, moveHandler(volumes))
	return mux
}

func subject(r *http.Request) string { return strings.TrimSpace(r.URL.Query().Get("subject")) }

func aboutVolume[T any](answer func(*http.Request, volume.ID) (T, error)) http.Handler {
	return server.JSON(func(r *http.Request) (value T, err error) {
		text, _, _ := strings.Cut(subject(r), " ")
		id, err := volume.ParseID(text)
		if err != nil {
			return value, err
		}
		return answer(r, id)
	})
}
