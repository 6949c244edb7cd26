package transfer

import (
	"bytes"
	"math"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/berth-csi/berth/internal/linux/extent"
	"github.com/berth-csi/berth/internal/linux/tree"
	"github.com/berth-csi/berth/test/harness/scratch"
)

func node(name string, mode uint16) message {
	return message{Kind: kindNode, Node: &tree.Node{Name: name, Mode: mode | 0o4777, UID: 1000, Size: 4096, Attributes: map[string][]byte{"trusted.note": {1}}}}
}

func changed(m message, change func(*tree.Node)) message {
	change(m.Node)
	return m
}

func dir(name string) message { return node(name, unix.S_IFDIR) }

func part(start, length int64) message {
	return message{Kind: kindWrite, Range: extent.Range{Start: start, Length: length}}
}

func file(name string) []message {
	return []message{node(name, unix.S_IFREG), part(0, 4096), {Kind: kindFileEnd}}
}

func symlink(name, target string) message {
	return changed(node(name, unix.S_IFLNK), func(n *tree.Node) { n.Target, n.Linked = target, true })
}

func link(name string, to int64) message {
	return message{Kind: kindNode, Node: &tree.Node{Name: name, SameAs: to}}
}

func script(messages ...message) []message { return messages }

// tell sends messages and then bytes to a receiver, and returns the error that it ends with.
func tell(t *testing.T, contents Contents, messages []message, raw []byte) error {
	r := receiveInto(t, contents)
	conn, err := dial(t.Context(), r.route.Address, r.route.Key)
	require.NoError(t, err)
	w := newWire(conn, conn)
	for _, m := range messages {
		require.NoError(t, w.write(m))
		if m.Kind == kindWrite {
			require.NoError(t, w.writeData(bytes.Repeat([]byte("x"), 4096)))
		}
	}
	require.NoError(t, w.writeData(raw))
	require.NoError(t, w.flush())
	for last := (message{}); last.Kind != kindFailure; {
		last, err = w.read()
		require.NoError(t, err)
		require.NotEqual(t, kindSealed, last.Kind)
	}
	require.NoError(t, conn.Close())
	err = <-r.ended
	require.False(t, r.sealed)
	return err
}

func TestAReceiverWritesNothingOutsideItsDirectory(t *testing.T) {
	disk := scratch.New(t, scratch.Options{})
	outside := mkdir(t, disk.Path, "outside")
	victim := filepath.Join(outside, "victim")
	require.NoError(t, os.WriteFile(victim, []byte("precious"), 0o600))
	before := picture(t, outside)
	// Where a whole pass is sound, what fails is its seal.
	leave, seal := message{Kind: kindLeave}, message{Kind: kindSeal, Sum: []byte("wrong")}
	up := "../../outside/victim"

	for name, c := range map[string]struct {
		// inRoot follows the root's node.
		inRoot []message
		want   error
	}{
		"parent":                       {script(dir("..")), tree.ErrMalformed},
		"itself":                       {script(dir(".")), tree.ErrMalformed},
		"no name":                      {script(dir("")), tree.ErrMalformed},
		"relative path":                {file(up), tree.ErrMalformed},
		"absolute path":                {file(victim), tree.ErrMalformed},
		"NUL":                          {file("a\x00b"), tree.ErrMalformed},
		"path through a symlink":       {slices.Concat(script(symlink("a", outside)), file("a/victim")), tree.ErrMalformed},
		"same name as a symlink":       {slices.Concat(script(symlink("a", victim)), file("a")), tree.ErrMalformed},
		"leaving the root":             {slices.Concat(script(leave, leave), file("victim")), tree.ErrMalformed},
		"link to nothing":              {script(link("a", 7)), tree.ErrMalformed},
		"link to the root":             {script(link("a", 1)), tree.ErrMalformed},
		"link by a path":               {script(symlink("a", victim), link(up, 2)), tree.ErrMalformed},
		"data for a symlink":           {script(symlink("a", victim), part(0, 4096)), errMalformed},
		"data for a link to one":       {script(symlink("a", victim), link("b", 2), part(0, 4096)), errMalformed},
		"data for a device":            {script(changed(node("a", unix.S_IFCHR), func(n *tree.Node) { n.Device = unix.Mkdev(1, 3) }), part(0, 4096)), errMalformed},
		"attributes of a symlink":      {script(symlink("a", victim), leave, seal), errMismatch},
		"file over a symlink":          {slices.Concat(script(symlink("a", victim), leave, dir("")), file("a"), script(leave, seal)), errMismatch},
		"directory over a symlink":     {slices.Concat(script(symlink("a", outside), leave, dir(""), dir("a")), file("victim"), script(leave, leave, seal)), errMismatch},
		"removal of a symlink":         {script(symlink("a", outside), leave, dir(""), leave, seal), errMismatch},
		"file of no type, then data":   {script(node("a", 0), part(0, 4096)), errMalformed},
		"node that is not there":       {script(message{Kind: kindNode}), errMalformed},
		"unknown message":              {script(message{Kind: 200}), errMalformed},
		"seal in the middle of a pass": {script(seal), errMalformed},
	} {
		t.Run(name, func(t *testing.T) {
			home := mkdir(t, disk.Path, name)
			require.ErrorIs(t, tell(t, Contents{Path: mkdir(t, home, "data")}, append(script(dir("")), c.inRoot...), nil), c.want)
			require.Equal(t, before, picture(t, outside))
			beside, err := os.ReadDir(home)
			require.NoError(t, err)
			require.Len(t, beside, 1)
		})
	}
}

func TestAReceiverWritesNothingOutsideItsImage(t *testing.T) {
	const size = 2 * chunkBytes
	path := scratch.New(t, scratch.Options{}).Join("image")
	zeros := make([]byte, size)
	require.NoError(t, os.WriteFile(path, zeros, 0o600))
	sized := func(size int64) message {
		return changed(node("", unix.S_IFREG), func(n *tree.Node) { n.Size = size })
	}
	for name, messages := range map[string][]message{
		"past the end":     {sized(size), part(size, 4096)},
		"before the start": {sized(size), part(-4096, 4096)},
		"overflow":         {sized(size), part(math.MaxInt64-4095, 4096)},
		"huge part":        {sized(size), part(0, math.MaxInt64)},
		"negative part":    {sized(size), part(4096, -4096)},
		"larger image":     {sized(2 * size), part(size, 4096)},
		"smaller image":    {sized(4096), {Kind: kindFileEnd}},
		"a tree":           {dir("")},
	} {
		t.Run(name, func(t *testing.T) {
			require.ErrorIs(t, tell(t, Contents{Path: path, ImageSize: size}, messages, nil), errMalformed)
			image, err := os.ReadFile(path)
			require.NoError(t, err)
			require.True(t, bytes.Equal(zeros, image))
		})
	}
	t.Run("not a message", func(t *testing.T) {
		require.ErrorContains(t, tell(t, Contents{Path: path, ImageSize: size}, nil, []byte("\x05hello")), "broke")
	})
}
