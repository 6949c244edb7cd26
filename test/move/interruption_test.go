package move_test

import (
	"bytes"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/berth-csi/berth/internal/report"
	"github.com/berth-csi/berth/test/harness/driver"
	"github.com/berth-csi/berth/test/harness/pod"
)

// A moment is how far a move has come.
type moment int

const (
	reserved moment = iota
	halfCopied
	copied
	fenced
	inLastPass
	verified
	opened
)

var momentNames = []string{"reserved", "half copied", "copied", "fenced", "in the last pass", "verified", "opened"}

// An interrupted trip has its traffic go through a cable.
type interrupted struct {
	trip
	cable   *cable
	sending *driver.Sending
	// want is what the pod wrote last.
	want []byte
}

var faults = []struct {
	name   string
	strike func(*interrupted)
}{
	{"plugin dies", func(m *interrupted) { m.sending.Abandon() }},
	{"network fails", func(m *interrupted) { m.cable.cut() }},
	{"source driver dies", func(m *interrupted) { m.from.Kill(); m.from.Start() }},
	{"destination driver dies", func(m *interrupted) { m.to.Kill(); m.to.Start() }},
	{"source loses power", func(m *interrupted) { m.from.cutPower() }},
	{"destination loses power", func(m *interrupted) { m.to.cutPower() }},
}

func (n node) cutPower() {
	n.disk.CutPower()
	n.Kill()
	n.disk.Reboot()
	n.Start()
}

func TestAnInterruptedMoveIsFinishedOrUndoneWithNothingLost(t *testing.T) {
	for at := reserved; at <= opened; at++ {
		for f, fault := range faults {
			// The first two need a transfer to strike.
			if f < 2 && (at == reserved || at >= verified) {
				continue
			}
			for k, spec := range allKinds {
				for e, ending := range []string{"resume", "abort"} {
					// Without -long each moment meets each fault once, and kinds and endings take turns.
					turn := int(at) + f
					if at == opened && ending == "abort" || !*long && (k != (turn/2+int(at))%len(allKinds) || e != turn%2 && at != opened) {
						continue
					}
					inParallel(t, fmt.Sprintf("%s, %s, %s, %s", momentNames[at], fault.name, spec.Kind, ending), func(t *testing.T) {
						m := reach(t, spec, at)
						fault.strike(m)
						m.requireFenced(at)
						if m.Turn++; ending == "abort" {
							m.requireAborted(m.want)
						} else {
							m.resume(at)
						}
					})
				}
			}
		}
	}
}

func reach(t *testing.T, spec driver.Spec, at moment) *interrupted {
	m := &interrupted{trip: newTrip(t, spec), want: precious}
	route := m.listen()
	if at == reserved {
		return m
	}
	m.cable = layCable(t, route.Address)
	route.Address = m.cable.Addr().String()
	if at == halfCopied {
		m.cable.stallAfter(4 * MiB)
	}
	if m.sending = m.Send(route); at == halfCopied {
		m.cable.awaitStall(t)
		return m
	}
	m.sending.Await(func(p report.Progress) bool { return p.Activity == report.Waiting })
	m.want = later
	require.NoError(t, pod.Write(m.Source, later))
	switch at {
	case fenced:
		m.must(report.Fence)
	case inLastPass:
		m.cable.stallAfter(MiB / 4)
		m.must(report.Fence)
		require.NoError(t, m.Source.Unmount())
		m.cable.awaitStall(t)
	case verified:
		m.verify(m.sending)
	case opened:
		m.verify(m.sending)
		m.must(report.Open)
	}
	return m
}

func (m *interrupted) requireFenced(at moment) {
	if m.cable != nil && at < verified {
		require.Error(m.t, m.sending.Wait())
	}
	if at >= fenced {
		requireClosed(m.t, m.Source)
	}
	if at < opened {
		requireClosed(m.t, m.Target)
	}
}

func (m *interrupted) resume(at moment) {
	if at < verified {
		sent := m.verify(m.copyLive())
		if at >= copied {
			require.Less(m.t, sent, int64(len(precious)), "the copy does not start over")
		}
	}
	m.requireMoved(m.want)
}

func TestHalfOfAPassIsNotSentAgain(t *testing.T) {
	for _, spec := range []driver.Spec{block, directory} {
		inParallel(t, string(spec.Kind), func(t *testing.T) {
			m := reach(t, spec, halfCopied)
			path := filepath.Join(m.Target.Home(), "image")
			if spec.Kind == driver.Unenforced {
				path = filepath.Join(m.Target.Home(), "data", filepath.Base(pod.File(m.Source)))
			}
			await(t, "the destination has written a part", func() bool {
				data, _ := os.ReadFile(path)
				return bytes.HasPrefix(data, precious[:3*MiB])
			})
			m.cable.cut()
			m.requireFenced(halfCopied)
			require.LessOrEqual(t, m.verify(m.copyLive()), int64(len(precious))-3*MiB)
			m.requireMoved(precious)
		})
	}
}

func TestAFullDestinationStopsADirectoryAndLosesNothing(t *testing.T) {
	for _, ending := range []string{"resume", "abort"} {
		inParallel(t, ending, func(t *testing.T) {
			m := newTrip(t, directory)
			sending, more := m.copyLive(), pod.Noise(3, 24*MiB)
			filler := m.to.disk.Fill()
			require.NoError(t, pod.Write(m.Source, more))
			m.must(report.Fence)
			require.NoError(t, m.Source.Unmount())
			require.ErrorContains(t, sending.Wait(), `pool "default" on n1`)
			require.ErrorContains(t, m.Take(report.Retire), "is fenced")
			if ending == "abort" {
				m.requireAborted(more)
				return
			}
			require.NoError(t, os.Truncate(filler, 0))
			m.verify(m.copyLive())
			m.requireMoved(more)
		})
	}
}

func TestAFullDestinationDoesNotStopTheCopyOfALoopVolume(t *testing.T) {
	t.Parallel()
	m := newTrip(t, ext4)
	route := m.listen()
	filler := m.to.disk.Fill()
	sending := m.Send(route)
	sending.Await(func(p report.Progress) bool { return p.Activity == report.Waiting })
	require.NoError(t, os.Truncate(filler, 0))
	m.verify(sending)
	m.requireMoved(precious)
}

// A cable relays one connection, and can stall or be cut.
type cable struct {
	net.Listener
	stalled chan struct{}
	cut     func()

	mu sync.Mutex
	// left is how many more bytes reach the receiver.
	left int64
}

func layCable(t *testing.T, to string) *cable {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	far, err := net.Dial("tcp", to)
	require.NoError(t, err)
	severed := make(chan struct{})
	c := &cable{Listener: listener, stalled: make(chan struct{}), left: 1 << 60}
	c.cut = sync.OnceFunc(func() { close(severed); _, _ = listener.Close(), far.Close() })
	t.Cleanup(c.cut)
	go func() {
		near, err := listener.Accept()
		if err != nil {
			return
		}
		defer near.Close()
		go func() { _, _ = io.Copy(near, far); c.cut() }()
		go func() { _, _ = io.Copy(io.MultiWriter(c, far), near) }()
		<-severed
	}()
	return c
}

func (c *cable) stallAfter(bytes int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.left = bytes
}

// Write counts what passes, and ends the relay without closing anything.
func (c *cable) Write(data []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.left -= int64(len(data)); c.left < 0 {
		close(c.stalled)
		return 0, io.ErrShortWrite
	}
	return len(data), nil
}

func (c *cable) awaitStall(t *testing.T) {
	await(t, "the cable stalls", func() bool {
		select {
		case <-c.stalled:
			return true
		default:
			return false
		}
	})
}
