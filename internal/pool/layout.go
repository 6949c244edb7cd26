package pool

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/berth-csi/berth/internal/linux/durable"
	"github.com/berth-csi/berth/internal/volume"
)

// The names in a pool. docs/format.md describes them.
const (
	format = 1

	markerName = "berth-pool.json"
	draftsName = "drafts"
	trashName  = "trash"

	recordName = "record.json"
	imageName  = "image"
	dataName   = "data"

	maxDocumentBytes = 64 << 10
)

// Kind tells volumes from snapshots, and names their directory.
type Kind string

// The kinds.
const (
	Volumes   Kind = "volumes"
	Snapshots Kind = "snapshots"
)

var (
	directories = []string{string(Volumes), string(Snapshots), draftsName, trashName}
	contentPath = regexp.MustCompile(`/` + string(Volumes) + `/([0-9a-f]{32})/(` + imageName + `|` + dataName + `)( \(deleted\)|//deleted)?$`)
)

// KeyInPath returns the key of the volume whose image or data a path names, however the path starts.
func KeyInPath(path string) (volume.Key, bool) {
	match := contentPath.FindStringSubmatch(path)
	if match == nil {
		return "", false
	}
	return volume.Key(match[1]), true
}

type marker struct {
	Format int           `json:"format"`
	ID     volume.PoolID `json:"id"`
}

// ParseMarker reads a pool's marker.
func ParseMarker(data []byte) (volume.PoolID, error) {
	var m marker
	err := json.Unmarshal(data, &m)
	switch {
	case m.Format > format:
		return "", fmt.Errorf("it has format %d and this Berth reads format %d: upgrade Berth", m.Format, format)
	case err != nil || m.Format != format || !m.ID.Valid():
		return "", fmt.Errorf(`its %s is damaged: write {"format":%d,"id":"ID"} there, with the 16 digits after "v-" in one of its volumes' handles`, markerName, format)
	}
	return m.ID, nil
}

// readDocument reads a small file. What stands in its place may be anything, such as a pipe or a huge file.
func readDocument(path string) ([]byte, error) {
	file, err := os.OpenFile(path, os.O_RDONLY|unix.O_NONBLOCK|unix.O_NOFOLLOW|unix.O_NOATIME, 0)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, maxDocumentBytes))
	// Some editors start a file with a byte order mark.
	return bytes.TrimPrefix(data, []byte("\ufeff")), err
}

func encode[T marker | volume.Record](document T) []byte {
	data, _ := json.MarshalIndent(document, "", "  ") // These types always encode.
	return append(data, '\n')
}

// initialise makes a directory a pool. The marker comes last, so an interrupted attempt starts again.
func initialise(dir string) error {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return err
	}
	shared := false
	for _, entry := range entries {
		name := entry.Name()
		if !slices.Contains(directories, name) {
			shared = shared || name != "lost+found" && name != markerName+durable.TemporarySuffix
		} else if inside, err := os.ReadDir(filepath.Join(dir, name)); err != nil || len(inside) > 0 {
			return fmt.Errorf("it has %s/ but no %s: put that file back if this was a pool, and otherwise choose another directory", name, markerName)
		}
	}
	// Others may need to reach their own files here. The pool's directories keep them out of Berth's.
	if !shared {
		if err := os.Chmod(dir, 0o700); err != nil {
			return err
		}
	}
	for _, name := range directories {
		if err := os.Mkdir(filepath.Join(dir, name), 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
			return err
		}
	}
	return durable.ReplaceFile(filepath.Join(dir, markerName), encode(marker{Format: format, ID: volume.NewPoolID()}))
}

// checkDirectories makes sure that nothing done in the pool's directories can reach outside it.
func checkDirectories(dir string) error {
	for _, name := range directories {
		path := filepath.Join(dir, name)
		info, err := os.Lstat(path)
		switch {
		// Some tools leave empty directories out of a copy.
		case errors.Is(err, fs.ErrNotExist):
			err = durable.MkdirAll(path, 0o700)
		case err == nil && !info.IsDir():
			err = fmt.Errorf("%s is not a directory: move it out of the way", path)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
