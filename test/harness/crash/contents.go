package crash

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
)

const chunkBytes = 64 << 10

// contents are the chunks that a pod has written and synced: files in a filesystem, or ranges of a device.
type contents struct {
	seed   [32]byte
	chunks int
	block  bool
}

func (c contents) chunk(i int) []byte {
	c.seed[0] = byte(i)
	data := make([]byte, chunkBytes)
	_, _ = rand.NewChaCha8(c.seed).Read(data) // Never fails.
	return data
}

func (c contents) place(volumePath string, i int) (path string, offset int64) {
	if c.block {
		return volumePath, int64(i) * 2 * chunkBytes
	}
	return filepath.Join(volumePath, strconv.Itoa(i)), 0
}

// writeNext writes and syncs one more chunk, which it leaves to the caller to count.
func (c contents) writeNext(volumePath string) error {
	path, offset := c.place(volumePath, c.chunks)
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	_, err = file.WriteAt(c.chunk(c.chunks), offset)
	if err = errors.Join(err, file.Sync(), file.Close()); err != nil || c.block {
		return err
	}
	dir, err := os.Open(volumePath)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}

func (c contents) verify(volumePath string) error {
	for i := range c.chunks {
		path, offset := c.place(volumePath, i)
		file, err := os.Open(path)
		if err != nil {
			return fmt.Errorf("synced data was lost: %w", err)
		}
		data, err := io.ReadAll(io.NewSectionReader(file, offset, chunkBytes))
		if err = errors.Join(err, file.Close()); err != nil {
			return err
		}
		if !bytes.Equal(data, c.chunk(i)) {
			return fmt.Errorf("synced data was lost: %s differs in the chunk at %d", path, offset)
		}
	}
	return nil
}
