package cluster

import (
	"os"
	"path/filepath"

	"github.com/stretchr/testify/require"
)

// The references of images. Nothing can be pulled, so a pod must not ask for imagePullPolicy Always,
// which is the default for the tag "latest".
const (
	// Busybox is on every node.
	Busybox = "busybox:latest"
	// Postgres is loaded as "postgres". Its user is 999, and its programs are on PATH.
	Postgres = "localhost/postgres:15"
	// Locker is loaded as "locker". It is Busybox with test/cmd/locker.
	Locker = "localhost/locker:test"
	// Writer is loaded as "writer". It is Busybox with test/cmd/writer.
	Writer = "localhost/writer:test"
)

// LoadImage gives every worker an image that scripts/image.sh knows, unless it has it.
func (c *Cluster) LoadImage(t T, name string) {
	t.Helper()
	c.loadEverywhere(t, script(t, "image.sh", name))
}

// LoadDirectory gives every worker an image whose root is a copy of the directory. The reference is
// a full one, such as localhost/name:tag.
func (c *Cluster) LoadDirectory(t T, reference, dir string) {
	t.Helper()
	c.loadEverywhere(t, script(t, "image.sh", "root", reference, dir))
}

func (c *Cluster) baseImages(t T) []string {
	t.Helper()
	names := []string{"pause", "busybox", "berth", "csi-provisioner", "csi-resizer"}
	if c.state.Config.Snapshots {
		names = append(names, "csi-snapshotter", "snapshot-controller")
	}
	var archives []string
	for _, name := range names {
		archives = append(archives, script(t, "image.sh", name))
	}
	return archives
}

func (c *Cluster) loadEverywhere(t T, archives ...string) {
	t.Helper()
	together(t, c.Workers, func(n *Node) { n.load(t, archives...) })
}

func (n *Node) load(t T, archives ...string) {
	t.Helper()
	n.loading.Lock()
	defer n.loading.Unlock()
	for _, archive := range archives {
		if n.has(archive) {
			continue
		}
		file, err := os.Open(archive)
		require.NoError(t, err)
		cmd := n.Command("ctr", "--namespace=k8s.io", "images", "import", "-")
		cmd.Stdin = file
		Output(t, cmd)
		require.NoError(t, file.Close())
		require.NoError(t, os.WriteFile(n.imageNote(archive), []byte(archive), 0o600))
	}
}

func (n *Node) has(archive string) bool {
	loaded, _ := os.ReadFile(n.imageNote(archive))
	return string(loaded) == archive
}

// imageNote is the file that names the build of an image that the node last loaded. The cache keeps
// an image's builds side by side, each in a directory named for its sources.
func (n *Node) imageNote(archive string) string {
	return n.Path("/var/lib/" + filepath.Base(filepath.Dir(filepath.Dir(archive))))
}
