package cluster

import (
	"net/url"
	"os"
	"path/filepath"

	"github.com/stretchr/testify/require"
)

// diskLink is where the disk for a mount point is recorded, for this process and for later ones.
func (n *Node) diskLink(mountPoint string) string {
	return n.cluster.path(n.id(), "mounts", url.PathEscape(mountPoint))
}

// Disks returns the disks that the node mounts when it boots, by mount point. Its own is at "/".
func (n *Node) Disks(t T) map[string]Disk {
	t.Helper()
	disks := map[string]Disk{}
	links, err := filepath.Glob(n.diskLink("") + "/*")
	require.NoError(t, err)
	for _, link := range links {
		mountPoint, err := url.PathUnescape(filepath.Base(link))
		require.NoError(t, err)
		image, err := os.Readlink(link)
		require.NoError(t, err)
		disks[mountPoint] = Disk(image)
	}
	return disks
}

// SetDisk says which disk the node mounts from its next boot on; "" is none.
func (n *Node) SetDisk(t T, mountPoint string, disk Disk) {
	t.Helper()
	require.NoError(t, os.RemoveAll(n.diskLink(mountPoint)))
	if disk != "" {
		require.NoError(t, os.MkdirAll(n.diskLink(""), 0o700))
		require.NoError(t, os.Symlink(string(disk), n.diskLink(mountPoint)))
	}
}

// Mount mounts a disk in the running node, now and at every boot.
func (n *Node) Mount(t T, mountPoint string, disk Disk) {
	t.Helper()
	Output(t, n.Command("mount", "--mkdir", disk.Device(t), mountPoint))
	n.SetDisk(t, mountPoint, disk)
}

// Unmount takes a disk from the running node, lazily, and returns it. The driver sees a disk leave
// BulkMount at once. It keeps one at DefaultPool until its pod restarts, as that is what the pod mounts.
func (n *Node) Unmount(t T, mountPoint string) Disk {
	t.Helper()
	disk := n.Disks(t)[mountPoint]
	Output(t, n.Command("umount", "--lazy", mountPoint))
	n.SetDisk(t, mountPoint, "")
	return disk
}
