// Package journal keeps the state of each unfinished move in a ConfigMap, so that it outlives the plugin.
// That is in the drivers' namespace: it holds PVs to create, so no tenant must be able to write it.
package journal

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"

	"github.com/berth-csi/berth/internal/shell"
)

const (
	label   = "berth.local/move"
	dataKey = "move.json"
)

// Phase says how far a move has come.
type Phase string

// The phases. The first two can turn into Aborting, and nothing follows that or Committed.
const (
	Copying Phase = "copying"
	// Switching begins when every copy is verified.
	Switching Phase = "switching"
	// Committed begins when every copy is bound. Pods may write to the copies from then on.
	Committed Phase = "committed"
	Aborting  Phase = "aborting"
)

// Move is the move of one pod's volumes to one node.
type Move struct {
	// Where names the ConfigMap.
	Where types.NamespacedName `json:"-"`

	ID      string   `json:"id"`
	Phase   Phase    `json:"phase"`
	To      string   `json:"to"`
	Volumes []Volume `json:"volumes"`

	// Turn counts the runs that have worked on it, and Renewed is the last sign of life of one that has not let go.
	Turn    int       `json:"turn"`
	Renewed time.Time `json:"renewed,omitzero"`
}

// Volume is one of a move's volumes.
type Volume struct {
	PV string `json:"pv"`
	// Claim is empty for a PV that has none.
	Claim types.NamespacedName `json:"claim,omitzero"`
	From  string               `json:"from"`
	// Source and Target are the IDs of the two copies, and Pool is the name of the target's.
	Source string `json:"source"`
	Target string `json:"target"`
	Pool   string `json:"pool"`
	// Holds is how many bytes a directory had in it.
	Holds int64 `json:"holds,omitempty"`
	// Saved is the PV as it was, from before it is first touched until it has been put back.
	Saved *corev1.PersistentVolume `json:"saved,omitempty"`
}

// Name is what the user calls the volume.
func (v Volume) Name() string {
	if v.Claim.Name == "" {
		return "pv/" + v.PV
	}
	return v.Claim.String()
}

// Names lists the move's volumes.
func (m *Move) Names() string {
	names := make([]string, len(m.Volumes))
	for i, v := range m.Volumes {
		names[i] = v.Name()
	}
	return strings.Join(names, ", ")
}

// Command returns the command that goes on with the move.
func (m *Move) Command(flags ...string) string {
	return shell.Berth(append([]string{"move", m.Volumes[0].Name()}, flags...)...)
}

// Running reports whether a plugin seems to be at work on the move. It trusts two clocks, so it is only a hint.
func (m *Move) Running() bool { return time.Since(m.Renewed) < 2*silence }

// List returns the unfinished moves.
func List(ctx context.Context, client kubernetes.Interface, namespace string) ([]*Move, error) {
	list, err := client.CoreV1().ConfigMaps(namespace).List(ctx, metav1.ListOptions{LabelSelector: label})
	if err != nil {
		return nil, err
	}
	moves := make([]*Move, len(list.Items))
	for i := range list.Items {
		if moves[i], err = decode(&list.Items[i]); err != nil {
			return nil, err
		}
	}
	return moves, nil
}

func decode(object *corev1.ConfigMap) (*Move, error) {
	m := &Move{Where: types.NamespacedName{Namespace: object.Namespace, Name: object.Name}}
	if err := json.Unmarshal([]byte(object.Data[dataKey]), m); err != nil || len(m.Volumes) == 0 {
		return nil, fmt.Errorf("ConfigMap %s does not describe a move: undo the edit to it, or take its label %s away", m.Where, label)
	}
	return m, nil
}

func (m *Move) encodeInto(object *corev1.ConfigMap) {
	data, _ := json.MarshalIndent(m, "", "  ") // These types always encode.
	object.Data = map[string]string{dataKey: string(data)}
}
