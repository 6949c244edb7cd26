package admin

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/berth-csi/berth/internal/manager"
	"github.com/berth-csi/berth/internal/report"
	"github.com/berth-csi/berth/internal/server"
	"github.com/berth-csi/berth/internal/transfer"
	"github.com/berth-csi/berth/internal/volume"
)

// Move is the request whose subject is a report.Step, and whose body is a report.Order.
const Move = "move"

// MaxOrderBytes is far more than an order for all of a pod's volumes takes.
const MaxOrderBytes = 1 << 20

const (
	// failureTrailer carries the error of a request whose answer had begun.
	failureTrailer = "Berth-Failure"

	progressInterval = 200 * time.Millisecond
)

func moveHandler(volumes *manager.Manager) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var order report.Order
		// Only once the body has been read to its end does the server notice that the caller has gone.
		body, err := io.ReadAll(io.LimitReader(r.Body, MaxOrderBytes))
		if err != nil || json.Unmarshal(body, &order) != nil {
			// The decoder's message could quote a key.
			http.Error(w, `the standard input is not the order of a move: use "kubectl berth move"`, http.StatusBadRequest)
			return
		}
		step := report.Step(subject(r))
		if step != report.Send {
			server.JSON(func(r *http.Request) (report.Outcome, error) { return volumes.Move(r.Context(), step, order) })(w, r)
			return
		}
		w.Header().Set("Trailer", failureTrailer)
		err = send(r.Context(), volumes, order, func(progress report.Progress) {
			// A caller that has gone ends the context.
			_ = json.NewEncoder(w).Encode(progress)
			_ = http.NewResponseController(w).Flush()
		})
		if err != nil {
			w.Header().Set(failureTrailer, err.Error())
		}
	}
}

// send tells of report.Verified last, and only if every volume is.
func send(ctx context.Context, volumes *manager.Manager, order report.Order, tell func(report.Progress)) error {
	if len(order.Routes) == 0 {
		return volume.Invalid("the order has no routes: give one for each volume to send")
	}
	limit, meters := transfer.NewLimit(order.BytesPerSecond), make([]transfer.Meter, len(order.Routes))
	group, ctx := errgroup.WithContext(ctx)
	for i, route := range order.Routes {
		group.Go(func() error { return volumes.Send(ctx, order.Move, route, limit, &meters[i]) })
	}
	total := func() report.Progress {
		sum := report.Progress{Activity: report.Finishing}
		for i := range meters {
			sum = sum.Plus(meters[i].Read())
		}
		return sum
	}
	ended := make(chan error, 1)
	go func() { ended <- group.Wait() }()
	for ticks := time.Tick(progressInterval); ; {
		tell(total())
		select {
		case <-ticks:
		case err := <-ended:
			if last := total(); err == nil {
				last.Activity = report.Verified
				tell(last)
			}
			return err
		}
	}
}
