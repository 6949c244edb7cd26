package loop

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"
)

const (
	// Other programs take the lowest free number. These are far above theirs, and still valid where
	// each device has 64 partitions.
	firstNumber Number = 8192
	numberCount Number = 8192

	// Making a device and removing it cost far more than using one again, so it is kept for a moment.
	// It is not kept for good, because it can never discard again.
	idleTime = 2 * time.Second
	// Removals mostly wait for the kernel, and overlap well.
	parallelRemovals = 16
	// More than the pods that a node starts at once.
	enoughSpares = 16
)

// Reserved reports whether the number is in the range that this package makes devices in.
func (n Number) Reserved() bool { return n >= firstNumber && n < firstNumber+numberCount }

// numbers hands out devices that are attached to nothing.
type numbers struct {
	mu    sync.Mutex
	next  atomic.Uint64
	idle  []idleDevice // oldest first
	timer *time.Timer
	// coming counts the spares that are being made.
	coming atomic.Int32
	// removing keeps a removal from missing a spare that is being made.
	removing sync.RWMutex
}

type idleDevice struct {
	Number
	since time.Time
}

func newNumbers() *numbers {
	// Drivers that share a kernel would otherwise contend for the same numbers.
	s := &numbers{}
	s.next.Store(rand.Uint64())
	return s
}

// take returns a device that was free a moment ago. Another program may get it first.
func (s *numbers) take() (Number, error) {
	if n, found := s.takeIdle(); found {
		return n, nil
	}
	return s.add()
}

// add makes a device.
func (s *numbers) add() (Number, error) {
	for range numberCount {
		n := firstNumber + Number(s.next.Add(1)%uint64(numberCount))
		if err := control(unix.LOOP_CTL_ADD, n); !errors.Is(err, unix.EEXIST) {
			return n, err
		}
	}
	return 0, fmt.Errorf("all %d loop devices from %s up are in use: move some volumes to another node", numberCount, firstNumber.Path())
}

func (s *numbers) takeIdle() (n Number, found bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if last := len(s.idle) - 1; last >= 0 {
		n, s.idle, found = s.idle[last].Number, s.idle[:last], true
	}
	return n, found
}

// addSpare makes a device for take to find, unless ctx has ended. A failure is left for take to meet.
func (s *numbers) addSpare(ctx context.Context) {
	s.removing.RLock()
	defer s.removing.RUnlock()
	coming := int(s.coming.Add(1))
	defer s.coming.Add(-1)
	s.mu.Lock()
	enough := len(s.idle)+coming > enoughSpares
	s.mu.Unlock()
	if enough || ctx.Err() != nil {
		return
	}
	if n, err := s.add(); err == nil {
		// Newer kernels remember this until the device is attached.
		_ = n.refuseDiscards()
		s.giveBack(n)
	}
}

// giveBack offers a device for reuse, and removes it if nothing takes it.
func (s *numbers) giveBack(n Number) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.idle = append(s.idle, idleDevice{n, time.Now()})
	s.schedule()
}

func (s *numbers) schedule() {
	if s.timer == nil && len(s.idle) > 0 {
		s.timer = time.AfterFunc(time.Until(s.idle[0].since.Add(idleTime)), func() { s.removeIdle(idleTime) })
	}
}

// removeIdle removes the devices that have been idle for at least age.
func (s *numbers) removeIdle(age time.Duration) {
	s.removing.Lock()
	defer s.removing.Unlock()
	s.mu.Lock()
	var due []Number
	for len(s.idle) > 0 && time.Since(s.idle[0].since) >= age {
		due, s.idle = append(due, s.idle[0].Number), s.idle[1:]
	}
	s.timer = nil
	s.schedule()
	s.mu.Unlock()

	var removals errgroup.Group
	removals.SetLimit(parallelRemovals)
	for _, n := range due {
		removals.Go(func() error {
			// The kernel refuses while a device is attached or open. If it is only open, that passes.
			if errors.Is(control(unix.LOOP_CTL_REMOVE, n), unix.EBUSY) && n.BackingPath() == "" {
				s.giveBack(n)
			}
			return nil
		})
	}
	_ = removals.Wait()
}

func control(request uint, n Number) error {
	file, err := os.OpenFile("/dev/loop-control", os.O_RDWR, 0)
	if err != nil {
		return fmt.Errorf("loop volumes need root, the host's /dev and the kernel's loop module (modprobe loop): %w", err)
	}
	defer file.Close()
	if err := unix.IoctlSetInt(int(file.Fd()), request, int(n)); err != nil {
		return &os.PathError{Op: "add or remove", Path: n.Path(), Err: err}
	}
	return nil
}

// existing lists the kernel's loop devices.
func existing() ([]Number, error) {
	entries, err := os.ReadDir("/sys/block")
	if err != nil {
		return nil, fmt.Errorf("finding loop devices needs the host's /sys: %w", err)
	}
	var found []Number
	for _, entry := range entries {
		if n, ok := NumberOf(entry.Name()); ok {
			found = append(found, n)
		}
	}
	return found, nil
}
