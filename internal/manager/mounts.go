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
type mounts struct {
	mu     sync.Mutex
	owners map[string]volume.Key
	paths  map[volume.Key][]string
	// staged are the staging paths of the volumes that mount nothing there. A restart forgets them.
	staged map[volume.Key]string
}

// nobody owns the bind of a loop device that has since been detached.
const nobody volume.Key = ""

func readMounts() (*mounts, error) {
	m := &mounts{owners: map[string]volume.Key{}, paths: map[volume.Key][]string{}, staged: map[volume.Key]string{}}
	table, err := mountinfo.GetMounts(nil)
	for _, entry := range table {
		if key, ok := ownerOf(entry); ok {
			m.add(key, entry.Mountpoint)
		}
	}
	return m, err
}

// ownerOf goes by paths, so it works while the volume's pool is missing.
func ownerOf(entry *mountinfo.Info) (volume.Key, bool) {
	if key, ok := pool.KeyInPath(entry.Root); ok {
		return key, true
	}
	n, isNode := loop.NumberOf(path.Base(entry.Root))
	if isNode = isNode && (entry.FSType == "devtmpfs" || entry.FSType == "tmpfs"); !isNode {
		var isDevice bool
		if n, isDevice = loop.NumberOf(path.Base(entry.Source)); !isDevice || entry.Root != "/" {
			return nobody, false
		}
	}
	if !n.Reserved() {
		return nobody, false
	}
	key, ok := pool.KeyInPath(n.BackingPath())
	return key, ok || isNode
}

func (m *mounts) add(key volume.Key, path string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.removeLocked(path)
	m.owners[path], m.paths[key] = key, append(m.paths[key], path)
}

func (m *mounts) remove(path string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.removeLocked(path)
}

func (m *mounts) removeLocked(path string) {
	key, ok := m.owners[path]
	if !ok {
		return
	}
	delete(m.owners, path)
	if m.paths[key] = slices.DeleteFunc(m.paths[key], func(p string) bool { return p == path }); len(m.paths[key]) == 0 {
		delete(m.paths, key)
	}
}

// mayUnmount reports whether what is at path was put there for the volume, or for none that is left.
func (m *mounts) mayUnmount(key volume.Key, path string) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	owner, ok := m.owners[path]
	return ok && (owner == key || owner == nobody)
}

func (m *mounts) of(key volume.Key) []string {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Clone(m.paths[key])
}

// forget drops all that is remembered of a volume.
func (m *mounts) forget(key volume.Key) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, path := range m.paths[key] {
		delete(m.owners, path)
	}
	delete(m.paths, key)
	delete(m.staged, key)
}

// setStaged takes an empty path for none.
func (m *mounts) setStaged(key volume.Key, path string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.staged[key] = path; path == "" {
		delete(m.staged, key)
	}
}

func (m *mounts) stagedAt(key volume.Key) string {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.staged[key]
}
