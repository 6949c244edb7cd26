package volume

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"strings"
	"unicode"
)

const (
	poolIDBytes = 8
	keyBytes    = 16

	// MaxNameBytes is the CSI spec's limit for names and IDs.
	MaxNameBytes = 128
)

// PoolID is the random identity that a pool keeps wherever its disk goes.
type PoolID string

// NewPoolID returns a random PoolID.
func NewPoolID() PoolID {
	id := make([]byte, poolIDBytes)
	_, _ = rand.Read(id) // Never fails.
	return PoolID(hex.EncodeToString(id))
}

// Valid reports whether the ID has the form that NewPoolID gives.
func (id PoolID) Valid() bool { return isHex(string(id), poolIDBytes) }

// Key is the digest of a name. It stands for the name on disk, so callers' text never becomes a path.
type Key string

// KeyOf returns the key of a volume's or a snapshot's name.
func KeyOf(name string) Key {
	digest := sha256.Sum256([]byte(name))
	return Key(hex.EncodeToString(digest[:keyBytes]))
}

// Valid reports whether the key has the form that KeyOf gives.
func (k Key) Valid() bool { return isHex(string(k), keyBytes) }

// ID identifies a volume.
type ID struct {
	Pool PoolID
	Key  Key
}

func (id ID) String() string { return "v-" + string(id.Pool) + "-" + string(id.Key) }

// ParseID reads a volume ID. One that does not parse names no volume, so the error is ErrNotFound.
func ParseID(text string) (ID, error) {
	parts := strings.SplitN(text, "-", 3)
	if len(parts) != 3 || parts[0] != "v" || !PoolID(parts[1]).Valid() || !Key(parts[2]).Valid() {
		return ID{}, Errorf(ErrNotFound, "%.140q is not the ID of a Berth volume: use the volumeHandle of its PV", text)
	}
	return ID{Pool: PoolID(parts[1]), Key: Key(parts[2])}, nil
}

// SnapshotID identifies a snapshot, and says where it was taken.
type SnapshotID struct {
	Pool PoolID
	Key  Key
	// Node is the node's TopologyValue.
	Node string
}

func (id SnapshotID) String() string {
	return "s-" + string(id.Pool) + "-" + string(id.Key) + "-" + id.Node
}

// ParseSnapshotID reads a snapshot ID. One that does not parse gives ErrNotFound.
func ParseSnapshotID(text string) (SnapshotID, error) {
	parts := strings.SplitN(text, "-", 4)
	if len(parts) != 4 || parts[0] != "s" || !PoolID(parts[1]).Valid() || !Key(parts[2]).Valid() || !isLabelValue(parts[3]) {
		return SnapshotID{}, Errorf(ErrNotFound, "%.140q is not the ID of a Berth snapshot: use the snapshotHandle of its VolumeSnapshotContent", text)
	}
	return SnapshotID{Pool: PoolID(parts[1]), Key: Key(parts[2]), Node: parts[3]}, nil
}

// CheckName refuses what the CSI spec bans from the name of a volume or a snapshot.
func CheckName(name string) error {
	banned := func(r rune) bool { return unicode.IsControl(r) && r != '\t' && r != '\n' && r != '\r' }
	switch {
	case name == "":
		return Invalid("name is required")
	case len(name) > MaxNameBytes:
		return Invalid("name is %d bytes long: shorten it to at most %d", len(name), MaxNameBytes)
	case strings.ContainsFunc(name, banned):
		return Invalid("name %q holds a control character: remove it", name)
	}
	return nil
}

func isHex(text string, bytes int) bool {
	return len(text) == 2*bytes && strings.Trim(text, "0123456789abcdef") == ""
}
