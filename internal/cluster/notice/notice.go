// Package notice tells users things in events, and does not repeat itself.
package notice

import (
	"context"
	"fmt"
	"time"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/cache"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/record"

	"github.com/berth-csi/berth/internal/cluster/mirror"
)

// Reason names a kind of event.
type Reason string

// The reasons. docs/snapshots.md and docs/monitoring.md list them.
const (
	ClassUnserved    Reason = "ClassUnserved"
	Steered          Reason = "Steered"
	SourceNodeGone   Reason = "SourceNodeGone"
	NoRoomAtSource   Reason = "NoRoomAtSource"
	PodCannotFollow  Reason = "PodCannotFollow"
	SchedulerWonRace Reason = "SchedulerWonRace"
	VolumesApart     Reason = "VolumesApart"
	CopiesShareNode  Reason = "CopiesShareNode"
	BadHandle        Reason = "BadHandle"
)

// Events last an hour, so one that still holds is sent again well before.
const repeatAfter = 15 * time.Minute

// Board sends events.
type Board struct {
	recorder record.EventRecorder
	sent     *cache.Expiring
}

type event struct {
	object  types.UID
	reason  Reason
	message string
}

// NewBoard returns a Board that sends until ctx ends.
func NewBoard(ctx context.Context, client coreclient.EventsGetter) *Board {
	scheme := runtime.NewScheme()
	utilruntime.Must(corev1.AddToScheme(scheme))
	utilruntime.Must(snapshotv1.AddToScheme(scheme))
	broadcaster := record.NewBroadcaster(record.WithContext(ctx))
	broadcaster.StartRecordingToSink(&coreclient.EventSinkImpl{Interface: client.Events("")})
	return &Board{
		recorder: broadcaster.NewRecorder(scheme, corev1.EventSource{Component: "berth-controller"}),
		sent:     cache.NewExpiring(),
	}
}

// Tell reports something that went as it should.
func (b *Board) Tell(object mirror.Object, reason Reason, format string, args ...any) {
	b.send(object, corev1.EventTypeNormal, reason, fmt.Sprintf(format, args...))
}

// Warn reports something that the user may have to act on.
func (b *Board) Warn(object mirror.Object, reason Reason, format string, args ...any) {
	b.send(object, corev1.EventTypeWarning, reason, fmt.Sprintf(format, args...))
}

func (b *Board) send(object mirror.Object, eventType string, reason Reason, message string) {
	key := event{object.GetUID(), reason, message}
	if _, sent := b.sent.Get(key); !sent {
		b.sent.Set(key, struct{}{}, repeatAfter)
		b.recorder.Event(object, eventType, string(reason), message)
	}
}
