package crash

import (
	"crypto/sha256"
	"fmt"
	"slices"

	"github.com/berth-csi/berth/internal/volume"
	"github.com/berth-csi/berth/test/harness/driver"
)

// Action names one thing that a tenant does.
type Action string

// The actions. Start is the driver's own, and Use stands for the mounts, writes and checks between the others.
const (
	Start          Action = "start"
	Create         Action = "create"
	Mount          Action = "mount"
	Grow           Action = "grow"
	GrowAtStage    Action = "grow at stage"
	Snapshot       Action = "snapshot"
	Restore        Action = "restore"
	Clone          Action = "clone"
	Unmount        Action = "unmount"
	Delete         Action = "delete"
	DeleteSnapshot Action = "delete snapshot"
	Use            Action = "use"
)

const growth = 16 * volume.MiB

type action struct {
	Action
	do func() error
}

// Tenant takes one volume through its whole life, and reads back every copy that it makes.
// An action that a crash interrupts is done again.
type Tenant struct {
	node                    *Node
	source, restored, clone *claim
	snapshot                snapshot
	remaining               []action
}

type snapshot struct {
	name, id string
	exists   belief
	contents contents
}

// NewTenant adds a tenant, which is audited from now on.
func (n *Node) NewTenant(kind driver.Kind) *Tenant {
	name := fmt.Sprint(kind, "-", n.admitted)
	n.admitted++
	newClaim := func(role string, size int64) *claim {
		return &claim{node: n, spec: driver.Spec{Kind: kind, Name: name + role, Size: size}}
	}
	size := kind.SmallSize()
	t := &Tenant{
		node: n, snapshot: snapshot{name: name + "-snapshot"},
		source: newClaim("-source", size), restored: newClaim("-restored", size+2*growth), clone: newClaim("-clone", size+growth),
	}
	t.source.contents = contents{seed: sha256.Sum256([]byte(name)), block: kind == driver.Block}
	t.remaining = t.life()
	n.tenants = append(slices.DeleteFunc(n.tenants, (*Tenant).Done), t)
	return t
}

func (t *Tenant) life() []action {
	source, kind := t.source, t.source.spec.Kind
	grown := source.spec.Size + growth
	var before int64
	life := []action{
		{Create, source.create},
		{Mount, source.mount},
		{Use, func() error { before = source.seen; return source.write() }},
		{Grow, func() error { return source.grow(grown, before) }},
	}
	if kind == driver.Ext4 {
		life = append(life, action{Use, source.unmount}, action{GrowAtStage, func() error { source.outgrown = before; return source.mount() }})
	}
	// What cannot be copied while it is in use is copied while its pod is stopped.
	pause, resume := source.unmount, source.mount
	if kind == driver.Ext4 || kind == driver.XFS || kind == driver.Block && t.node.reflink {
		pause, resume = source.verify, source.verify
	}
	return append(life, []action{
		{Use, source.write}, {Use, pause}, {Snapshot, t.takeSnapshot}, {Use, resume},
		{Use, source.write}, {Use, pause}, {Clone, t.makeClone}, {Use, resume},
		{Use, source.write}, {Restore, t.restore},
		{Unmount, source.unmount}, {Use, source.check}, {Delete, source.delete},
		{DeleteSnapshot, t.deleteSnapshot},
		{Use, t.restored.check}, {Use, t.restored.delete},
		{Use, t.clone.check}, {Use, t.clone.delete},
	}...)
}

// Done reports whether the tenant has deleted all that it made.
func (t *Tenant) Done() bool { return len(t.remaining) == 0 }

// Next returns the action that Act will do.
func (t *Tenant) Next() Action { return t.remaining[0].Action }

// Act does the next action, and moves on if that succeeds.
func (t *Tenant) Act() error {
	t.node.syncs.begin(t.Next())
	if err := t.remaining[0].do(); err != nil {
		return fmt.Errorf("%s of %s, with %d actions to go: %w", t.Next(), t.source.spec.Name, len(t.remaining), err)
	}
	t.remaining = t.remaining[1:]
	return nil
}

func (t *Tenant) claims() []*claim { return []*claim{t.source, t.restored, t.clone} }

func (t *Tenant) takeSnapshot() error {
	t.snapshot.contents = t.source.contents
	return t.node.change(&t.snapshot.exists, yes, func() (err error) {
		t.snapshot.id, err = t.source.volume.Snapshot(t.snapshot.name)
		return err
	})
}

func (t *Tenant) deleteSnapshot() error {
	if err := t.node.change(&t.snapshot.exists, no, func() error { return t.node.DeleteSnapshot(t.snapshot.id) }); err != nil {
		return err
	}
	return t.node.awaitReclaim()
}

func (t *Tenant) restore() error {
	t.restored.spec.FromSnapshot, t.restored.contents = t.snapshot.id, t.snapshot.contents
	// It is larger than its source, and its filesystem must be too.
	t.restored.outgrown = t.source.seen
	return t.restored.create()
}

func (t *Tenant) makeClone() error {
	t.clone.spec.FromVolume, t.clone.contents, t.clone.outgrown = t.source.volume.ID, t.source.contents, t.source.outgrown
	return t.clone.create()
}
