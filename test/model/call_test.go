package model_test

import (
	"fmt"
	"slices"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"pgregory.net/rapid"

	"github.com/berth-csi/berth/internal/volume"
	"github.com/berth-csi/berth/test/harness/driver"
)

// A call is one request, with what it means to the model.
type call struct {
	label string
	// touches names what the call changes or copies. Calls may abort each other only over one of these.
	touches []origin
	send    func() error
	apply   func(*model) codes.Code
}

func (c call) meets(other call) bool {
	return slices.ContainsFunc(c.touches, func(o origin) bool { return slices.Contains(other.touches, o) })
}

// drawCall favours the calls that take a volume somewhere new, and allows all the others.
func (w *world) drawCall(t *trial, number int) call {
	var likely []string
	switch v := w.possible[0].volumes[number]; {
	case !v.exists():
		likely = []string{"create", "clone", "restore"}
	case !v.staged:
		likely = []string{"stage", "stage", "stage", "snapshot", "delete"}
	case !v.inPod():
		likely = []string{"publish", "publish", "unstage"}
	default:
		likely = []string{"unpublish", "unpublish", "expand", "snapshot"}
	}
	names := append(slices.Repeat(likely, 6),
		"create", "clone", "restore", "delete", "stage", "unstage", "publish", "unpublish", "expand", "snapshot", "delete snapshot", "statistics", "health")
	return w.newCall(t, names[evenly(t, "call", len(names))], number)
}

// evenly draws a number below n, without rapid's liking for small ones.
func evenly(t *trial, label string, n int) int {
	return int(rapid.Uint32().Draw(t.T, label) * 2654435761 >> 16 % uint32(n))
}

func (w *world) newCall(t *trial, name string, number int) call {
	self, podNumber := origin{fromVolume, number}, rapid.IntRange(0, pods-1).Draw(t.T, "pod")
	v, family := w.volumes[number][podNumber], w.families[number%families]
	relative := func(kind originKind, names int) origin {
		return origin{kind, number%families + families*evenly(t, "relative", names/families)}
	}
	size := func() int64 {
		return []int64{v.Size, v.Size + 8*volume.MiB, v.Size + 16*volume.MiB, v.Size + 16*volume.MiB, tooLarge}[evenly(t, "size", 5)]
	}
	onItem := func(send func() error, apply func(*item) codes.Code, touches ...origin) call {
		return call{fmt.Sprintf("%s %v pod %d", name, self, podNumber), touches, send, func(m *model) codes.Code { return apply(&m.volumes[number]) }}
	}
	switch name {
	case "create":
		return w.create(number, size(), origin{})
	case "clone":
		return w.create(number, size(), origin{fromVolume, (number + families*rapid.IntRange(1, 2).Draw(t.T, "source")) % volumeNames})
	case "restore":
		return w.create(number, size(), relative(fromSnapshot, snapshotNames))
	case "delete":
		return onItem(v.Delete, (*item).delete, self)
	case "stage":
		return onItem(v.Stage, (*item).stage, self)
	case "unstage":
		return onItem(v.Unstage, func(i *item) codes.Code { return i.unstage(family) }, self)
	case "publish":
		return onItem(v.Publish, func(i *item) codes.Code { return i.publish(podNumber) }, self)
	case "unpublish":
		return onItem(v.Unpublish, func(i *item) codes.Code { return i.unpublish(podNumber) }, self)
	case "statistics":
		return onItem(func() error { _, err := v.Usage(); return err }, func(i *item) codes.Code { return i.findIn(podNumber) })
	case "health":
		return onItem(func() error { _, err := v.Problems(); return err }, (*item).find)
	case "expand":
		to := size()
		c := onItem(func() error { return expand(*v, to) }, func(i *item) codes.Code { return i.expand(to) }, self)
		c.label += " to " + volume.FormatSize(to)
		return c
	case "snapshot":
		snapshot := relative(fromSnapshot, snapshotNames)
		return call{
			fmt.Sprint("take ", snapshot, " of ", self), []origin{self, snapshot},
			func() error { _, err := v.Snapshot(snapshot.name()); return err },
			func(m *model) codes.Code { return m.snapshot(snapshot.number, self, family) },
		}
	}
	snapshot := relative(fromSnapshot, snapshotNames)
	return call{
		fmt.Sprint("delete ", snapshot), []origin{snapshot},
		func() error { return w.DeleteSnapshot(w.id(snapshot)) },
		func(m *model) codes.Code { return m.snapshots[snapshot.number].delete() },
	}
}

func (w *world) create(number int, size int64, from origin) call {
	spec, self := w.volumes[number][0].Spec, origin{fromVolume, number}
	spec.Size = size
	touches := []origin{self}
	switch from.kind {
	case fromVolume:
		spec.FromVolume, touches = w.id(from), append(touches, from)
	case fromSnapshot:
		spec.FromSnapshot, touches = w.id(from), append(touches, from)
	case fromNothing:
	}
	return call{
		fmt.Sprintf("create %v of %s from %v", self, volume.FormatSize(size), from), touches,
		func() error { _, err := w.Create(spec); return err },
		func(m *model) codes.Code {
			return m.create(number, size, from, w.families[number%families])
		},
	}
}

// expand counts an ext4 growth that this kernel leaves for the next mount as done. It takes a copy,
// because Expand notes the answer in its volume.
func expand(v driver.Volume, size int64) error {
	err := v.Expand(size)
	if status.Code(err) == codes.FailedPrecondition && strings.Contains(err.Error(), "will not grow a mounted ext4") {
		return nil
	}
	return err
}
