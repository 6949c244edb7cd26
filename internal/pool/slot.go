package pool

import (
	"context"
	"errors"
	"path/filepath"
	"sync"
	"time"

	"k8s.io/klog/v2"

	"github.com/berth-csi/berth/internal/volume"
)

// How long after it began an attempt to open a pool is still waited for.
const openPatience = 5 * time.Second

// slot is a configured pool, which may come and go with its disk.
type slot struct {
	Settings
	set *Set
	// tried belongs to the attempt under way.
	tried bool

	mu      sync.Mutex
	pool    *Pool
	absence *Absence
	// opening is closed when the attempt under way ends. It is nil if there is none.
	opening chan struct{}
	began   time.Time
}

// last returns the pool as it was last known, without touching its disk.
func (s *slot) last() *Pool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.pool
}

// get returns the pool if it is there now. Its error is an Absence, unless the disk is slow to answer.
func (s *slot) get(ctx context.Context) (*Pool, error) {
	stale := s.last()
	if stale != nil && stale.present() {
		return stale, nil
	}
	opening, began := s.reopen(stale)
	if opening != nil && !awaitChange(ctx, opening, began.Add(openPatience)) {
		return nil, volume.Errorf(volume.ErrUnavailable, "pool %q at %s on %s is slow to open: if that lasts, check its disk", s.Name, s.Path, s.set.config.Node)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.pool == nil {
		return nil, s.absence
	}
	return s.pool, nil
}

// reopen starts an attempt in the background, so that a hung disk holds one goroutine and no lock. It
// does nothing if stale has been replaced already.
func (s *slot) reopen(stale *Pool) (<-chan struct{}, time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.opening == nil && s.pool == stale {
		s.pool, s.opening, s.began = nil, make(chan struct{}), time.Now()
		if stale != nil {
			s.absence = s.set.missing(s.Settings, "mount its disk")
		}
		go s.attempt(stale)
	}
	return s.opening, s.began
}

func (s *slot) attempt(stale *Pool) {
	if stale != nil {
		stale.close()
	}
	p, err := s.set.open(s.Settings)
	if err == nil {
		klog.InfoS("Pool is open", "pool", p.Name, "id", p.ID, "filesystem", p.Filesystem)
		s.set.config.Recover(p)
	} else if id, _ := s.set.state.seen(s.Name); id != "" && !s.tried && !errors.Is(err, errLocked) {
		s.set.config.Abandon(id)
	}
	s.tried = true

	s.mu.Lock()
	defer s.mu.Unlock()
	if err == nil {
		s.pool = p
	} else {
		s.set.releaseID(s.Name)
		absence := s.set.unusable(s.Settings, err)
		if stale != nil || s.absence == nil || *s.absence != *absence {
			klog.ErrorS(absence, "Pool is not available")
		}
		s.absence = absence
	}
	close(s.opening)
	s.opening = nil
}

// holds reports whether the slot's directory has the pool with an ID.
func (s *slot) holds(id volume.PoolID) bool {
	data, _ := readDocument(filepath.Join(s.Path, markerName))
	found, _ := ParseMarker(data)
	return found == id
}
