package transfer

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"slices"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/berth-csi/berth/internal/linux/tree"
	"github.com/berth-csi/berth/internal/report"
	"github.com/berth-csi/berth/internal/volume"
)

// Passes over a volume in use end when little is left for the last one, or when they no longer gain on its pod.
const (
	littleBytes  = 32 * volume.MiB
	mostLivePass = 5
)

const (
	// A pod is down from the moment that its volume is unmounted, so a sender looks often.
	restPoll = 25 * time.Millisecond
	// A sender that is kept waiting catches up again after this many times as long as it last took, and at least leastPause.
	pauseFactor = 10
	leastPause  = time.Minute
)

// Source is a volume to send.
type Source struct {
	Contents
	// Flush puts what pods have written into the contents, and reports whether any may write more.
	Flush func(context.Context) (inUse bool, err error)
	// Look says whether the last pass can begin.
	Look func(context.Context) (State, error)
}

// State is that of a source.
type State struct {
	Fenced bool
	// Obstacle says what can still change a fenced source. Once there is none, the source stays at rest.
	Obstacle string
	Growth   volume.Growth
}

// Meter holds a sender's progress for others to read.
type Meter struct {
	mu       sync.Mutex
	progress report.Progress
}

// Read returns the progress so far.
func (m *Meter) Read() report.Progress {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.progress
}

func (m *Meter) update(change func(*report.Progress)) {
	m.mu.Lock()
	defer m.mu.Unlock()
	change(&m.progress)
}

// Send returns nil once the receiver has a verified, synced copy of the source at rest. The limit may be nil.
func Send(ctx context.Context, source Source, route report.Route, limit *rate.Limiter, meter *Meter) error {
	conn, err := dial(ctx, route.Address, route.Key)
	if err != nil {
		return err
	}
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	context.AfterFunc(ctx, func() { _ = conn.Close() })
	var out io.Writer = conn
	if limit != nil {
		out = throttled{ctx, conn, limit}
	}
	s := &sender{ctx: ctx, source: source, wire: newWire(conn, out), replies: make(chan message), meter: meter}
	if s.buffers, err = newBuffers(); err != nil {
		return err
	}
	defer s.buffers.free()
	// Reading all the time shows at once that the receiver has failed or gone, and why.
	go func() { fail(s.listen()) }()
	if err := s.run(); err != nil {
		return cmp.Or(context.Cause(ctx), err)
	}
	return nil
}

type sender struct {
	ctx     context.Context
	source  Source
	wire    *wire
	replies chan message
	buffers buffers
	meter   *Meter

	// held are the receiver's marks, sorted.
	held     []mark
	summary  *summary
	lastPass time.Duration
}

func (s *sender) listen() error {
	for {
		m, err := s.wire.read()
		if err != nil {
			return err
		}
		if m.Kind == kindFailure {
			return fmt.Errorf("the destination failed: %.2000s", m.Failure)
		}
		select {
		case s.replies <- m:
		case <-s.ctx.Done():
			return nil
		}
	}
}

func (s *sender) reply() (message, error) {
	select {
	case m := <-s.replies:
		return m, nil
	case <-s.ctx.Done():
		return message{}, s.ctx.Err()
	}
}

func (s *sender) run() error {
	if err := s.learn(); err != nil {
		return err
	}
	growth, err := s.followUntilRest()
	if err != nil {
		return err
	}
	if err := s.pass(report.Finishing); err != nil {
		return err
	}
	if err := s.wire.say(message{Kind: kindSeal, Sum: s.summary.sum.Sum(nil), Growth: growth}); err != nil {
		return err
	}
	m, err := s.reply()
	if err == nil && m.Kind != kindSealed {
		return errMalformed
	}
	return err
}

// followUntilRest keeps the copy near to the source for as long as the source is open to pods.
func (s *sender) followUntilRest() (volume.Growth, error) {
	for due := (time.Time{}); ; {
		state, err := s.source.Look(s.ctx)
		if err != nil || state.Fenced && state.Obstacle == "" {
			return state.Growth, err
		}
		if due.IsZero() || !state.Fenced && time.Now().After(due) {
			if err := s.copyLive(); err != nil {
				return "", err
			}
			due = time.Now().Add(max(leastPause, pauseFactor*s.lastPass))
		}
		s.meter.update(func(p *report.Progress) { p.Activity, p.Obstacle = report.Waiting, state.Obstacle })
		select {
		case <-time.After(restPoll):
		case <-s.ctx.Done():
			return "", s.ctx.Err()
		}
	}
}

func (s *sender) copyLive() error {
	var previous int64
	for pass := range mostLivePass {
		inUse, err := s.source.Flush(s.ctx)
		if err != nil {
			return err
		}
		if pass == 0 {
			total, err := s.source.measure(s.ctx)
			if err != nil {
				return err
			}
			s.meter.update(func(p *report.Progress) { p.Total = total })
		}
		before, began := s.meter.Read().Sent, time.Now()
		if err := s.pass(report.Copying); err != nil {
			return err
		}
		s.lastPass = time.Since(began)
		sent := s.meter.Read().Sent - before
		if !inUse || sent <= littleBytes || pass > 0 && sent > previous/2 {
			break
		}
		previous = sent
	}
	return nil
}

func (s *sender) pass(activity report.Activity) error {
	s.meter.update(func(p *report.Progress) { p.Activity, p.Done, p.Obstacle = activity, 0, "" })
	s.summary = newSummary()
	if err := s.source.scan(s.ctx, activity == report.Copying, s); err != nil {
		return err
	}
	s.meter.update(func(p *report.Progress) { p.Total = p.Done })
	if err := s.wire.flush(); err != nil {
		return err
	}
	return s.learn()
}

// learn reads what the receiver holds.
func (s *sender) learn() error {
	for s.held = s.held[:0]; ; {
		m, err := s.reply()
		switch {
		case err != nil:
			return err
		case m.Kind == kindListed:
			slices.SortFunc(s.held, compareMarks)
			return nil
		case m.Kind != kindMarks || len(m.Marks)%len(mark{}) != 0:
			return errMalformed
		}
		for one := range slices.Chunk(m.Marks, len(mark{})) {
			s.held = append(s.held, mark(one))
		}
	}
}

func compareMarks(a, b mark) int { return bytes.Compare(a[:], b[:]) }

func (s *sender) Node(n *tree.Node, file *os.File) error {
	s.summary.node(n)
	if err := s.wire.write(message{Kind: kindNode, Node: n}); err != nil || file == nil {
		return err
	}
	if err := s.buffers.eachChunk(s.ctx, file, n.Size, nil, s.sendChunk); err != nil {
		return err
	}
	return s.wire.write(message{Kind: kindFileEnd})
}

func (s *sender) Leave() error {
	s.summary.leave()
	return s.wire.write(message{Kind: kindLeave})
}

func (s *sender) sendChunk(c chunk) error {
	defer s.meter.update(func(p *report.Progress) { p.Done += c.Length; p.Total = max(p.Total, p.Done) })
	if _, held := slices.BinarySearchFunc(s.held, s.summary.chunk(c), compareMarks); held {
		return s.wire.write(message{Kind: kindKeep, Range: c.Range})
	}
	for _, run := range c.runs(s.source.grain()) {
		if err := s.wire.write(message{Kind: kindWrite, Range: run}); err != nil {
			return err
		}
		if err := s.wire.writeData(c.data[run.Start-c.Start:][:run.Length]); err != nil {
			return err
		}
		s.meter.update(func(p *report.Progress) { p.Sent += run.Length })
	}
	return nil
}
