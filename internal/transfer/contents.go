package transfer

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"hash"
	"maps"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/berth-csi/berth/internal/linux/extent"
	"github.com/berth-csi/berth/internal/linux/tree"
	"github.com/berth-csi/berth/internal/volume"
)

// Contents is what a volume holds: an image, or a directory.
type Contents struct {
	Path string
	// ImageSize is 0 for a directory.
	ImageSize int64
}

func (c Contents) isImage() bool { return c.ImageSize > 0 }

// grain is the least run of zeros that is not sent. A directory's files stay as sparse as they were, or
// they might outgrow its quota. An image is reserved anyway, and small direct writes are slow.
func (c Contents) grain() int {
	if c.isImage() {
		return 64 << 10
	}
	return int(volume.BlockSize)
}

// openImage bypasses the page cache, as the image's loop device does.
func (c Contents) openImage(mode int) (*os.File, error) {
	image, err := os.OpenFile(c.Path, mode|unix.O_DIRECT|unix.O_NOFOLLOW, 0)
	if err != nil {
		return nil, err
	}
	// A growth that was interrupted leaves an image longer than its volume, and a pod may have written there.
	if info, err := image.Stat(); err != nil || info.Size() != c.ImageSize {
		_ = image.Close()
		return nil, fmt.Errorf("%s does not have its volume's size: abort the move, then restart the pod to finish a growth, or see \"kubectl berth doctor\"", c.Path)
	}
	// A reserved block passes for a written one while its page is cached.
	uncache(image)
	return image, nil
}

// It is only advice.
func uncache(file *os.File) { _ = unix.Fadvise(int(file.Fd()), 0, 0, unix.FADV_DONTNEED) }

// scan shows an image as a tree that is one file.
func (c Contents) scan(ctx context.Context, live bool, r tree.Reader) error {
	if !c.isImage() {
		return tree.Scan(ctx, c.Path, live, r)
	}
	image, err := c.openImage(os.O_RDONLY)
	if err != nil {
		return err
	}
	defer image.Close()
	return r.Node(&tree.Node{Mode: unix.S_IFREG, Size: c.ImageSize}, image)
}

// measure estimates the bytes that a pass goes through.
func (c Contents) measure(ctx context.Context) (int64, error) {
	if !c.isImage() {
		usage, err := tree.Measure(ctx, c.Path)
		return usage.Bytes, err
	}
	image, err := c.openImage(os.O_RDONLY)
	if err != nil {
		return 0, err
	}
	defer image.Close()
	written, err := extent.Written(image)
	return written.Bytes(), err
}

// A mark stands for certain data at a certain place in a certain file.
type mark [16]byte

// A summary follows a scan. It gives its checksum, and the marks of its chunks.
type summary struct {
	sum hash.Hash
	// paths are the digests of the open directories' paths, and file that of the last node's.
	paths []digest
	file  digest
}

func newSummary() *summary { return &summary{sum: sha256.New(), paths: []digest{{}}} }

// node leaves times out, since filesystems differ in which they can hold.
func (s *summary) node(n *tree.Node) {
	fmt.Fprintf(s.sum, "node %q %d %d %d %d %d %d %q", n.Name, n.SameAs, n.Mode, n.UID, n.GID, n.Size, n.Device, n.Target)
	for _, name := range slices.Sorted(maps.Keys(n.Attributes)) {
		fmt.Fprintf(s.sum, " %q %q", name, n.Attributes[name])
	}
	s.file = sha256.Sum256(append(s.paths[len(s.paths)-1][:], n.Name...))
	if n.IsDir() {
		s.paths = append(s.paths, s.file)
	}
}

func (s *summary) leave() {
	fmt.Fprint(s.sum, "leave")
	s.paths = s.paths[:len(s.paths)-1]
}

func (s *summary) chunk(c chunk) mark {
	placed := sha256.Sum256(binary.BigEndian.AppendUint64(slices.Concat(s.file[:], c.digest[:]), uint64(c.Start)))
	fmt.Fprintf(s.sum, "chunk %s", placed[:])
	return mark(placed[:len(mark{})])
}
