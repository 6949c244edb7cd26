package manager

import (
	"path"
	"slices"
	"sync"

	"github.com/moby/sys/mountinfo"

	"github.com/berth-csi/berth/internal/linux/loop"
	"github.com/berth-csi/berth/internal/pool"
	"github.com/berth-csi/berth/internal/volume"
)

// mounts remembers where each volume was put, so that no call reads the mount table. It says only where
// to look: the kernel says what is there.
//
// The owner of a mount that an earlier process made may be known in part: without its pool, where only
// a path tells of it, or not at all, for the node of a loop device that has since been detached.
type mounts struct {
	mu     sync.Mutex
	owners map[string]volume.ID
	paths  map[volume.ID][]string
	// staged are the staging paths of the volumes that mount nothing there. A restart forgets them.
	staged map[volume.ID]string
}

func readMounts() (*mounts, error) {
	m := &mounts{owners: map[string]volume.ID{}, paths: map[volume.ID][]string{}, staged: map[volume.ID]string{}}
	table, err := mountinfo.GetMounts(nil)
	for _, entry := range table {
		if owner, ok := ownerOf(entry); ok {
			m.add(owner, entry.Mountpoint)
		}
	}
	return m, err
}

// ownerOf reads nothing in a pool, which may be missing.
func ownerOf(entry *mountinfo.Info) (volume.ID, bool) {
	if key, ok := pool.KeyInPath(entry.Root); ok {
		return volume.ID{Key: key}, true
	}
	n, isNode := loop.NumberOf(path.Base(entry.Root))
	if isNode = isNode && (entry.FSType == "devtmpfs" || entry.FSType == "tmpfs"); !isNode {
		var isDevice bool
		if n, isDevice = loop.NumberOf(path.Base(entry.Source)); !isDevice || entry.Root != "/" {
			return volume.ID{}, false
		}
	}
	if !n.Reserved() {
		return volume.ID{}, false
	}
	if id, err := volume.ParseID(n.Label()); err == nil {
		return id, true
	}
	key, ok := pool.KeyInPath(n.BackingPath())
	return volume.ID{Key: key}, ok || isNode
}

func (m *mounts) add(id volume.ID, path string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.removeLocked(path)
	m.owners[path], m.paths[id] = id, append(m.paths[id], path)
}

func (m *mounts) remove(path string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.removeLocked(path)
}

func (m *mounts) removeLocked(path string) {
	id, ok := m.owners[path]
	if !ok {
		return
	}
	delete(m.owners, path)
	if m.paths[id] = slices.DeleteFunc(m.paths[id], func(p string) bool { return p == path }); len(m.paths[id]) == 0 {
		delete(m.paths, id)
	}
}

// mayUnmount reports whether what is at path was put there for the volume, as far as is known.
func (m *mounts) mayUnmount(id volume.ID, path string) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	owner, ok := m.owners[path]
	return ok && (owner == id || owner == volume.ID{Key: id.Key} || owner == volume.ID{})
}

func (m *mounts) of(id volume.ID) []string {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Concat(m.paths[id], m.paths[volume.ID{Key: id.Key}])
}

// forget drops what is surely remembered of a volume, and not of its namesake in another pool.
func (m *mounts) forget(id volume.ID) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, path := range m.paths[id] {
		delete(m.owners, path)
	}
	delete(m.paths, id)
	delete(m.staged, id)
}

// setStaged takes an empty path for none.
func (m *mounts) setStaged(id volume.ID, path string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.staged[id] = path; path == "" {
		delete(m.staged, id)
	}
}

func (m *mounts) stagedAt(id volume.ID) string {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.staged[id]
}
