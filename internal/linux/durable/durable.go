// Package durable owns the changes to files and directories that must survive a power cut.
package durable

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// TemporarySuffix marks the file that ReplaceFile writes first, and that a crash may leave behind.
const TemporarySuffix = ".new"

// Sync writes a file, or a directory's entries, to disk.
func Sync(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(file.Sync(), file.Close())
}

// SyncAll is Sync for several paths. It starts writing them all first, so that one commit of the
// filesystem's journal can cover them.
func SyncAll(paths ...string) error {
	var files []*os.File
	for _, path := range paths {
		file, err := os.Open(path)
		if err != nil {
			return err
		}
		defer file.Close()
		// Only a hint: a write that fails is reported by the sync.
		_ = unix.SyncFileRange(int(file.Fd()), 0, 0, unix.SYNC_FILE_RANGE_WRITE)
		files = append(files, file)
	}
	for _, file := range files {
		if err := file.Sync(); err != nil {
			return err
		}
	}
	return nil
}

// SyncFilesystem writes all of the filesystem that holds path to disk.
func SyncFilesystem(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(os.NewSyscallError("syncfs", unix.Syncfs(int(file.Fd()))), file.Close())
}

// writeFile writes and syncs a file. Its name is durable only once its directory is synced.
func writeFile(path string, data []byte) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC|unix.O_NOFOLLOW, 0o600)
	if err != nil {
		return err
	}
	if _, err = file.Write(data); err == nil {
		err = file.Sync()
	}
	return errors.Join(err, file.Close())
}

// ReplaceFile gives path new contents. A crash leaves the old ones or the new.
func ReplaceFile(path string, data []byte) error {
	temporary := path + TemporarySuffix
	err := writeFile(temporary, data)
	if err == nil {
		err = os.Rename(temporary, path)
	}
	if err != nil {
		_ = os.Remove(temporary)
		return err
	}
	return Sync(filepath.Dir(path))
}

// MkdirAll makes a directory with the given mode, and the parents that it lacks. It also syncs the
// deepest one that exists, whose maker may have died before doing so.
func MkdirAll(path string, mode fs.FileMode) error {
	parent := filepath.Dir(path)
	_, err := os.Stat(path)
	if errors.Is(err, fs.ErrNotExist) {
		if err = MkdirAll(parent, 0o755); err == nil {
			err = os.Mkdir(path, mode)
		}
	}
	if err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	// The parent of a mount point may be on a filesystem that is read-only, or has nothing to sync.
	if err := Sync(parent); !errors.Is(err, unix.EROFS) && !errors.Is(err, unix.EINVAL) {
		return err
	}
	return nil
}

// Rename renames from to a name that must not exist. It is durable once the directories are synced.
func Rename(from, to string) error {
	if err := unix.Renameat2(unix.AT_FDCWD, from, unix.AT_FDCWD, to, unix.RENAME_NOREPLACE); err != nil {
		return &os.LinkError{Op: "rename", Old: from, New: to, Err: err}
	}
	return nil
}
