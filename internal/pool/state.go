package pool

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/berth-csi/berth/internal/linux/durable"
	"github.com/berth-csi/berth/internal/volume"
)

// state remembers, off the pools' disks, which pool this node has seen under each name.
type state struct{ dir string }

func openState(stateDir string) (state, error) {
	s := state{filepath.Join(stateDir, "pools")}
	if err := durable.MkdirAll(s.dir, 0o700); err != nil {
		return s, fmt.Errorf("the state directory cannot be used: %w", err)
	}
	// The last process may have died between writing here and syncing.
	if err := durable.Sync(s.dir); err != nil {
		return s, fmt.Errorf("the state directory cannot be used: %w", err)
	}
	return s, nil
}

// seen reports whether the name has had a pool. The ID is empty if its file is damaged.
func (s state) seen(name string) (id volume.PoolID, seen bool) {
	data, err := readDocument(filepath.Join(s.dir, name))
	if id = volume.PoolID(strings.TrimSpace(string(data))); !id.Valid() {
		id = ""
	}
	return id, !errors.Is(err, fs.ErrNotExist)
}

// all returns the pools that have been seen, by name.
func (s state) all() map[string]volume.PoolID {
	pools := map[string]volume.PoolID{}
	entries, _ := os.ReadDir(s.dir)
	for _, entry := range entries {
		if id, _ := s.seen(entry.Name()); id != "" {
			pools[entry.Name()] = id
		}
	}
	return pools
}

// nameOf returns a name under which the pool has been seen.
func (s state) nameOf(id volume.PoolID) (string, bool) {
	for name, seen := range s.all() {
		if seen == id {
			return name, true
		}
	}
	return "", false
}

func (s state) remember(name string, id volume.PoolID) error {
	if err := durable.MkdirAll(s.dir, 0o700); err != nil {
		return err
	}
	return durable.ReplaceFile(filepath.Join(s.dir, name), []byte(id+"\n"))
}

func (s state) forget(name string) error {
	err := os.Remove(filepath.Join(s.dir, name))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	return durable.Sync(s.dir)
}
