package journal

import (
	"context"
	"crypto/rand"
	"errors"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	typed "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/util/retry"
)

const (
	heartbeat = time.Second
	// A run that shows no sign of life for this long is taken over. If it was only slow, its next write here
	// fails, and the drivers refuse its turn.
	silence = 10 * time.Second
)

// ErrTaken says that another run has the move.
var ErrTaken = errors.New("another command is at work on this move: wait for it, or stop it first")

// Hold is one run's right to work on a move.
type Hold struct {
	objects typed.ConfigMapInterface
	stop    context.CancelCauseFunc

	mu   sync.Mutex
	move *Move
}

// Begin records a new move. The context ends if another run takes it over.
func Begin(ctx context.Context, client kubernetes.Interface, m Move) (context.Context, *Hold, error) {
	m.ID, m.Phase, m.Turn, m.Renewed = rand.Text(), Copying, 1, time.Now()
	object := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: m.Where.Name, Labels: map[string]string{label: m.ID}}}
	m.encodeInto(object)
	objects := client.CoreV1().ConfigMaps(m.Where.Namespace)
	if _, err := objects.Create(ctx, object, metav1.CreateOptions{}); err != nil {
		return nil, nil, taken(err)
	}
	return hold(ctx, objects, &m)
}

// TakeOver is Begin for an unfinished move that no run is at work on.
func TakeOver(ctx context.Context, client kubernetes.Interface, seen *Move) (context.Context, *Hold, error) {
	objects := client.CoreV1().ConfigMaps(seen.Where.Namespace)
	object, m, err := read(ctx, objects, seen)
	if err != nil {
		return nil, nil, err
	}
	if !m.Renewed.IsZero() {
		// A heartbeat meanwhile makes the update conflict, whatever the clocks say.
		select {
		case <-time.After(silence):
		case <-ctx.Done():
			return nil, nil, context.Cause(ctx)
		}
	}
	m.Turn, m.Renewed = m.Turn+1, time.Now()
	m.encodeInto(object)
	if _, err := objects.Update(ctx, object, metav1.UpdateOptions{}); err != nil {
		return nil, nil, taken(err)
	}
	return hold(ctx, objects, m)
}

// read fails if any run has begun since the move was seen.
func read(ctx context.Context, objects typed.ConfigMapInterface, seen *Move) (*corev1.ConfigMap, *Move, error) {
	object, err := objects.Get(ctx, seen.Where.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		err = ErrTaken
	}
	if err != nil {
		return nil, nil, err
	}
	m, err := decode(object)
	if err == nil && (m.ID != seen.ID || m.Turn != seen.Turn) {
		err = ErrTaken
	}
	return object, m, err
}

func taken(err error) error {
	if apierrors.IsAlreadyExists(err) || apierrors.IsConflict(err) {
		return ErrTaken
	}
	return err
}

func hold(ctx context.Context, objects typed.ConfigMapInterface, m *Move) (context.Context, *Hold, error) {
	h := &Hold{objects: objects, move: m}
	held, stop := context.WithCancelCause(ctx)
	// The heart beats on after an interrupt, while the run puts things in order.
	ctx, still := context.WithCancel(context.WithoutCancel(ctx))
	h.stop = func(cause error) { stop(cause); still() }
	go func() {
		for ticks := time.Tick(heartbeat); ; {
			select {
			case <-ticks:
				// An API server that is away for a while stops nothing.
				_ = h.Confirm(ctx)
			case <-ctx.Done():
				return
			}
		}
	}()
	return held, h, nil
}

// Move returns the move as this run last wrote it. It is only for reading.
func (h *Hold) Move() *Move {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.move
}

// Update changes the move, unless another run has taken it over.
func (h *Hold) Update(ctx context.Context, change func(*Move)) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	err := retry.RetryOnConflict(retry.DefaultRetry, func() error {
		object, m, err := read(ctx, h.objects, h.move)
		if err != nil {
			return err
		}
		change(m)
		m.encodeInto(object)
		if _, err = h.objects.Update(ctx, object, metav1.UpdateOptions{}); err == nil {
			h.move = m
		}
		return err
	})
	if errors.Is(err, ErrTaken) {
		h.stop(err)
	}
	return err
}

// Confirm fails if another run has taken the move over.
func (h *Hold) Confirm(ctx context.Context) error {
	return h.Update(ctx, func(m *Move) { m.Renewed = time.Now() })
}

// Release lets the next run start without a wait.
func (h *Hold) Release(ctx context.Context) {
	h.stop(nil)
	// After a failure the next run waits for the silence.
	_ = h.Update(ctx, func(m *Move) { m.Renewed = time.Time{} })
}

// Finish forgets the move.
func (h *Hold) Finish(ctx context.Context) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	object, _, err := read(ctx, h.objects, h.move)
	if err != nil {
		return err
	}
	return h.objects.Delete(ctx, object.Name, *metav1.NewPreconditionDeleteOptions(string(object.UID)))
}
