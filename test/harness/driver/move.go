package driver

import (
	"bytes"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"

	"github.com/stretchr/testify/require"

	"github.com/berth-csi/berth/internal/report"
	"github.com/berth-csi/berth/internal/volume"
	"github.com/berth-csi/berth/test/harness/sandbox"
)

// Move takes a volume from one driver to another, step by step, as the kubectl plugin does.
type Move struct {
	volume.Move
	// Target is the volume that Source becomes.
	Source, Target *Volume
	BytesPerSecond int64
}

// MoveTo returns a move to a driver's default pool, of which no step has been taken.
func (v *Volume) MoveTo(to *Driver) *Move {
	id := volume.ID{Pool: to.Pool(volume.DefaultPool).ID, Key: volume.KeyOf(v.Name)}.String()
	dir := filepath.Join(to.PodsDir(), id)
	target := &Volume{Spec: v.Spec, ID: id, Capacity: v.Capacity, StagingPath: filepath.Join(dir, "staging"), Path: filepath.Join(dir, "target"), driver: to}
	return &Move{Move: volume.Move{ID: rand.Text(), Turn: 1}, Source: v, Target: target}
}

func (m *Move) command(v *Volume, step report.Step, order report.Order) (*exec.Cmd, []byte) {
	order.Move, order.Volume = m.Move, v.ID
	input, err := json.Marshal(order)
	require.NoError(v.driver.t, err)
	return exec.Command(Binary(v.driver.t), "move", "--state-dir", v.driver.StateDir, string(step)), input
}

func (m *Move) order(v *Volume, step report.Step, order report.Order) (outcome report.Outcome, err error) {
	var stderr strings.Builder
	cmd, input := m.command(v, step, order)
	cmd.Stdin, cmd.Stderr = bytes.NewReader(input), &stderr
	stdout, err := cmd.Output()
	if err != nil {
		return outcome, fmt.Errorf("berth move %s: %w: %s", step, err, &stderr)
	}
	return outcome, json.Unmarshal(stdout, &outcome)
}

// Take takes a step that needs nothing but its volume.
func (m *Move) Take(step report.Step) error {
	v := m.Source
	if step == report.Open || step == report.Discard {
		v = m.Target
	}
	_, err := m.order(v, step, report.Order{})
	return err
}

// Reserve takes the steps Leave and Reserve.
func (m *Move) Reserve() error {
	source, err := m.order(m.Source, report.Leave, report.Order{})
	if err == nil {
		_, err = m.order(m.Target, report.Reserve, report.Order{Record: source.Record})
	}
	return err
}

// Listen takes the step Receive, and returns the source's route to the port.
func (m *Move) Listen() (report.Route, error) {
	key := []byte(rand.Text() + rand.Text())[:report.KeyBytes]
	port, err := m.order(m.Target, report.Receive, report.Order{Route: report.Route{Address: "127.0.0.1", Key: key}})
	return report.Route{Volume: m.Source.ID, Address: port.Address, Key: key}, err
}

// Sending is a Send under way.
type Sending struct {
	t        sandbox.T
	lifeline io.Closer
	ended    chan struct{}
	err      error

	mu       sync.Mutex
	progress report.Progress
}

// Send starts the step Send.
func (m *Move) Send(route report.Route) *Sending {
	t := m.Source.driver.t
	t.Helper()
	var stderr strings.Builder
	cmd, input := m.command(m.Source, report.Send, report.Order{Routes: []report.Route{route}, BytesPerSecond: m.BytesPerSecond})
	cmd.Stderr = &stderr
	stdin, err := cmd.StdinPipe()
	require.NoError(t, err)
	stdout, err := cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	_, err = stdin.Write(input)
	require.NoError(t, err)

	s := &Sending{t: t, lifeline: stdin, ended: make(chan struct{})}
	t.Cleanup(func() { s.Abandon(); <-s.ended })
	go func() {
		defer close(s.ended)
		var progress report.Progress
		for decoder := json.NewDecoder(stdout); decoder.Decode(&progress) == nil; {
			s.mu.Lock()
			s.progress = progress
			s.mu.Unlock()
		}
		if err := cmd.Wait(); err != nil {
			s.err = fmt.Errorf("berth move send: %w: %s", err, &stderr)
		}
	}()
	return s
}

// Progress returns the latest that the sender has told.
func (s *Sending) Progress() report.Progress {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.progress
}

// Await waits for some progress, and fails the test if the sender ends without it.
func (s *Sending) Await(reached func(report.Progress) bool) {
	s.t.Helper()
	sandbox.Await(s.t, func() error {
		select {
		case <-s.ended:
			require.True(s.t, reached(s.Progress()), "the sender ended at %+v: %v", s.Progress(), s.err)
		default:
		}
		if !reached(s.Progress()) {
			return fmt.Errorf("the sender is at %+v", s.Progress())
		}
		return nil
	})
}

// Abandon does to the sender what the death of the plugin does.
func (s *Sending) Abandon() { _ = s.lifeline.Close() }

// Wait returns the sender's outcome.
func (s *Sending) Wait() error {
	s.t.Helper()
	sandbox.Await(s.t, func() error {
		select {
		case <-s.ended:
			return nil
		default:
			return fmt.Errorf("the sender is still at %+v", s.Progress())
		}
	})
	return s.err
}
