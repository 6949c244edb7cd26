package tree

import "golang.org/x/sys/unix"

// links remembers a value for each file with several names, until the last of them has been seen.
type links[V any] map[inode]awaited[V]

type awaited[V any] struct {
	value V
	names uint32
}

func hasOtherNames(status *unix.Statx_t) bool {
	return status.Nlink > 1 && typeOf(status) != unix.S_IFDIR
}

// remember notes the first name of a file that has others.
func (l links[V]) remember(status *unix.Statx_t, value V) {
	l[inodeOf(status)] = awaited[V]{value, status.Nlink - 1}
}

// recall counts one more name of a file, and reports whether an earlier one was remembered.
func (l links[V]) recall(status *unix.Statx_t) (V, bool) {
	key := inodeOf(status)
	file, found := l[key]
	if file.names > 1 {
		l[key] = awaited[V]{file.value, file.names - 1}
	} else {
		delete(l, key)
	}
	return file.value, found
}
