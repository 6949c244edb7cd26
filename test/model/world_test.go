package model_test

import (
	"fmt"
	"strings"
	"sync"

	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/status"
	"pgregory.net/rapid"

	"github.com/berth-csi/berth/internal/volume"
	"github.com/berth-csi/berth/test/harness/driver"
	"github.com/berth-csi/berth/test/harness/pod"
	"github.com/berth-csi/berth/test/harness/sandbox"
	"github.com/berth-csi/berth/test/harness/scratch"
)

const (
	mostAtOnce = 4
	dataBytes  = 64 << 10
)

// A family is a kind of volume in a pool of its own.
type family struct {
	kind       driver.Kind
	filesystem scratch.Type
	pool       string
	id         volume.PoolID
	// capacity is that of the empty pool.
	capacity int64
}

func (f family) hasReflinks() bool { return f.filesystem != scratch.Ext4 }

// A world is a real driver beside the models that agree with all that it has answered and shown.
type world struct {
	*driver.Driver
	families [families]family
	disks    [families]*scratch.Filesystem
	volumes  [volumeNames][pods]*driver.Volume
	possible []model
	writes   byte
}

func newWorld(t *trial, kinds [families]driver.Kind, filesystem scratch.Type) *world {
	w := &world{possible: []model{{}}}
	pools := map[string]string{}
	for i := range w.families {
		w.families[i] = family{kind: kinds[i], filesystem: filesystem, pool: fmt.Sprint("pool", i)}
		w.disks[i] = scratch.New(t, scratch.Options{Type: filesystem, Size: 4 * volume.GiB})
		pools[w.families[i].pool] = w.disks[i].Join("pool")
	}
	w.Driver = driver.Start(t, driver.Config{Pools: pools})
	w.Settle()
	for number := range w.volumes {
		f := &w.families[number%families]
		size := map[bool]int64{false: 32 * volume.MiB, true: 304 * volume.MiB}[f.kind == driver.XFS]
		// A volume that is made again has the same ID, so this one's paths and ID serve for them all.
		v := w.Created(driver.Spec{Kind: f.kind, Pool: f.pool, Size: size})
		require.NoError(t, v.Stage())
		require.NoError(t, v.Remove())
		w.volumes[number] = [pods]*driver.Volume{v, v.ForPod("second")}
	}
	w.Settle()
	for i := range w.families {
		pool := w.Pool(w.families[i].pool)
		w.families[i].id, w.families[i].capacity = pool.ID, pool.Available
	}
	return w
}

func (o origin) name() string { return fmt.Sprint(o.kind, o.number) }

func (w *world) id(o origin) string {
	if o.kind == fromVolume {
		return w.volumes[o.number][0].ID
	}
	return volume.SnapshotID{Pool: w.families[o.number%families].id, Key: volume.KeyOf(o.name()), Node: w.NodeID}.String()
}

// callAtOnce sends a few calls together, and keeps the models that can explain their answers.
func (w *world) callAtOnce(t *trial) {
	outcomes := make([]outcome, 1+evenly(t, "calls", mostAtOnce))
	for i := range outcomes {
		outcomes[i].call = w.drawCall(t, evenly(t, "volume", volumeNames))
	}
	answers := make([]string, len(outcomes))
	var calls sync.WaitGroup
	for i := range outcomes {
		calls.Go(func() {
			err := outcomes[i].send()
			outcomes[i].code, answers[i] = status.Code(err), fmt.Sprintf("%s: %v", outcomes[i].label, err)
		})
	}
	calls.Wait()
	t.Logf("%s", strings.Join(answers, "\n"))

	var after []model
	for _, before := range w.possible {
		after = append(after, explain(before, withoutAborted(outcomes))...)
	}
	require.NotEmpty(t, after, "no order explains the last calls, from %+v", w.possible)
	w.possible = after
}

// write gives new contents to every volume that a pod has.
func (w *world) write(t *trial) {
	t.Logf("write")
	for number, v := range w.possible[0].volumes {
		for podNumber, published := range v.published {
			if !published {
				continue
			}
			w.writes = w.writes%255 + 1
			require.NoError(t, pod.Write(w.volumes[number][podNumber], pod.Noise(w.writes, dataBytes)))
			for i := range w.possible {
				w.possible[i].volumes[number].data = w.writes
			}
		}
	}
}

func (w *world) restart(t *trial) {
	t.Logf("restart")
	if rapid.Bool().Draw(t.T, "killed") {
		w.Kill()
	} else {
		w.Stop()
	}
	w.Start()
	w.Settle()
	w.compare(t)
	// A stage that mounts nothing is not remembered. Repeating it keeps that difference out of the model.
	for number, v := range w.possible[0].volumes {
		if v.staged {
			require.NoError(t, w.volumes[number][0].Stage())
		}
	}
}

func (w *world) reboot(t *trial) {
	t.Logf("reboot")
	w.Kill()
	require.NoError(t, sandbox.Release(w.Dir))
	for _, disk := range w.disks {
		disk.Reboot()
	}
	w.Start()
	w.Settle()
	for i := range w.possible {
		for number := range w.possible[i].volumes {
			v := &w.possible[i].volumes[number]
			v.staged, v.published = false, [pods]bool{}
		}
	}
}

// finish reads what has not been read since it was copied, then deletes everything.
func (w *world) finish(t *trial) {
	for number, v := range w.possible[0].volumes {
		if !v.exists() {
			continue
		}
		require.NoError(t, w.volumes[number][0].Mount())
		for i := range w.possible {
			w.possible[i].volumes[number].stage()
			w.possible[i].volumes[number].publish(0)
		}
	}
	w.compare(t)
	for number, v := range w.possible[0].volumes {
		if v.exists() {
			require.NoError(t, w.volumes[number][1].Unpublish())
			require.NoError(t, w.volumes[number][0].Remove())
		}
	}
	for number := range snapshotNames {
		require.NoError(t, w.DeleteSnapshot(w.id(origin{fromSnapshot, number})))
	}
	w.possible = []model{{}}
	w.compare(t)
	w.RequireEmpty()
}
