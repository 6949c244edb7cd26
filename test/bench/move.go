package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-csi/berth/internal/volume"
	"github.com/berth-csi/berth/test/bench/figure"
	"github.com/berth-csi/berth/test/harness/cluster"
)

const (
	movedVolume = "10Gi"
	// The amount of data that the targets are set for.
	judgedData = 2 * volume.GiB
)

// moveTimes are in seconds.
type moveTimes struct{ tar, copy, down, rebinding figure.Sample }

func moveSuite(b bench) {
	c := cluster.Start(b, cluster.Config{Workers: ext4Workers(2, cluster.DefaultPool, 12*cluster.Gi)})
	b.Table("Moving a "+movedVolume+" ext4 volume, seconds", "tar", "Copy", "Downtime", "Of that, rebinding")
	for _, data := range b.moveSizes {
		b.within(func(b bench) {
			times := b.moveBackAndForth(c, data)
			b.Row(volume.FormatSize(data)+" of data", times.tar, times.copy, times.down, times.rebinding)
			if data != judgedData {
				return
			}
			var stopped figure.Sample
			for round := range times.down {
				stopped.Add(times.down[round] - times.rebinding[round])
			}
			b.Judge("Move of 2Gi, tar / copy", times.tar.Over(times.copy), figure.AtLeast(2))
			b.Judge("Move of 2Gi, downtime less rebinding / tar", stopped.Over(times.tar), figure.AtMost(0.33))
		})
		c.Settle(b)
	}
}

func (b bench) moveBackAndForth(c *cluster.Cluster, data int64) *moveTimes {
	ns, times := c.Namespace(b), &moveTimes{}
	// The pod notes when it starts and stops, and keeps changing a little of its volume.
	template := cluster.Pod("app", "", ns.CreateClaim(cluster.Claim("data", loopClass, movedVolume)))
	template.Spec.TerminationGracePeriodSeconds = new(int64(30))
	template.Spec.Containers[0].Command[2] = `now() { cut -d " " -f 1 /proc/uptime; }; now >/data/started; trap 'now >/data/stopped; exit' TERM
		while :; do dd if=/dev/urandom of=/data/busy bs=1M count=1 conv=notrunc 2>/dev/null; sleep 1 & wait; done`
	pod := ns.KeepRunning(template)
	ns.WaitReady(pod)
	ns.Sh(pod, fmt.Sprintf(`for i in $(seq 8); do dd if=/dev/urandom of=/data/$i bs=128K count=%d iflag=fullblock conv=fsync; done`, data/volume.MiB))

	figure.Interleave(b.repeats, []func(){
		func() { times.tar.Add(b.timeTar(c, ns, ns.WaitReady(pod))) },
		func() { b.timeMove(c, ns, pod, times) },
	}, func(measure func()) {
		measure()
		for _, node := range c.Workers {
			// The disks are sparse, and would keep every copy.
			node.Sh(b, "fstrim "+cluster.DefaultPool)
		}
	})
	return times
}

// timeTar copies the pod's files, without stopping it, into a new volume on the other node.
func (b bench) timeTar(c *cluster.Cluster, ns *cluster.Namespace, from *corev1.Pod) float64 {
	other := c.Workers[0].Name
	if other == from.Spec.NodeName {
		other = c.Workers[1].Name
	}
	ns.Run(cluster.Pod("sink", other, ns.CreateClaim(cluster.Claim("sink", loopClass, movedVolume))))
	pack := ns.Command("exec", from.Name, "--", "sh", "-c", "cd /data; tar c [1-8]")
	unpack := ns.Command("exec", "--stdin", "sink", "--", "sh", "-c", "cd /sink; tar x; cat >/dev/null; sync -f .")
	took := b.timed(func() (err error) {
		if unpack.Stdin, err = pack.StdoutPipe(); err != nil {
			return err
		}
		if err := pack.Start(); err != nil {
			return err
		}
		return errors.Join(unpack.Run(), pack.Wait())
	})
	require.Equal(b, ns.Sh(from.Name, "stat -c %s /data/[1-8]"), ns.Sh("sink", "stat -c %s /sink/[1-8]"))
	pv := ns.WaitBound("sink").Name
	ns.DeletePod("sink")
	ns.Kubectl("delete", "pvc", "sink")
	cluster.Wait(b, "the volume that tar filled to go", func(ctx context.Context) error {
		_, err := c.Client.CoreV1().PersistentVolumes().Get(ctx, pv, metav1.GetOptions{})
		return cluster.Expect(apierrors.IsNotFound(err), "it is there: %v", err)
	})
	return took / 1000
}

// timeMove takes the copy and the rebinding from the plugin's lines, and the downtime from the pod.
func (b bench) timeMove(c *cluster.Cluster, ns *cluster.Namespace, pod string, times *moveTimes) {
	said := b.timeLines(c.Plugin(b, "move", "-n", ns.Name, "data", "--yes"))
	times.copy.Add(said("Closing").Sub(said("Reserving")).Seconds())
	times.rebinding.Add(said("Opening").Sub(said("Verified")).Seconds())
	var started, stopped float64
	cluster.Wait(b, "the pod to note its start", func(context.Context) error {
		_, err := fmt.Sscan(ns.Sh(pod, "cat /data/started /data/stopped"), &started, &stopped)
		return cluster.Expect(err == nil && started > stopped, "it has not: %v", err)
	})
	times.down.Add(started - stopped)
}

// timeLines runs a command, and returns a way to ask when it began a line with a word.
func (b bench) timeLines(cmd *exec.Cmd) func(word string) time.Time {
	stdout, err := cmd.StdoutPipe()
	require.NoError(b, err)
	cmd.Stderr = os.Stderr
	require.NoError(b, cmd.Start())
	times := map[string]time.Time{}
	for lines := bufio.NewScanner(stdout); lines.Scan(); {
		word, _, _ := strings.Cut(strings.TrimSpace(lines.Text()), " ")
		times[word] = time.Now()
	}
	require.NoError(b, cmd.Wait())
	return func(word string) time.Time {
		require.Contains(b, times, word)
		return times[word]
	}
}
