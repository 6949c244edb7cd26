package main

import (
	"bytes"
	"context"
	"fmt"
	"os/exec"
	"time"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-csi/berth/test/bench/figure"
	"github.com/berth-csi/berth/test/harness/cluster"
)

// At their default rates the scheduler and kube-controller-manager would be all that was measured.
var unthrottled = []string{"--kube-api-qps=1000", "--kube-api-burst=2000"}

// pluginSuite gives three real nodes ever more volumes. The scale suite has many nodes, which the plugin cannot reach.
func pluginSuite(b bench) {
	c := cluster.Start(b, cluster.Config{
		Values: usualPolling, ControllerManagerArgs: unthrottled, Workers: ext4Workers(3, cluster.DefaultPool, 4*cluster.Gi),
	})
	ns := c.Namespace(b)
	seen, made := b.census(c, ns), 0
	for _, count := range []int{fewVolumes, max(fewVolumes, b.volumes)} {
		b.inParallel(count-made, func(i int) error {
			claim := cluster.Claim(fmt.Sprint("claim-", made+i), directoryClass, "1Gi")
			claim.Annotations = map[string]string{"volume.kubernetes.io/selected-node": c.Workers[i%len(c.Workers)].Name}
			_, err := ns.Claims.Create(context.Background(), claim, metav1.CreateOptions{})
			return err
		})
		seen.await(time.Now(), "bound claims", seen.bound, count)
		made = count
		b.timePlugin(c, fmt.Sprintf("%d volumes on %d nodes", count, len(c.Workers)), count, 0)
	}
	seen.deleteAll(time.Now(), 0)
}

// timePlugin holds the commands that read the whole cluster against kubectl's listing of what they must read
// too. Each must exit with at most that status.
func (b bench) timePlugin(c *cluster.Cluster, size string, volumes, worstStatus int) {
	type command struct {
		name       string
		new        func() *exec.Cmd
		leastLines int
	}
	plugin := func(leastLines int, args ...string) command {
		return command{"kubectl berth " + args[0], func() *exec.Cmd { return c.Plugin(b, args...) }, leastLines}
	}
	listing := command{"kubectl get pv,pvc,pods", func() *exec.Cmd { return c.Command("kubectl", "get", "pv,pvc,pods", "--all-namespaces") }, 2 * volumes}
	commands := []command{listing, plugin(len(c.Workers), "status"), plugin(volumes, "volumes", "--all-namespaces"), plugin(1, "doctor")}
	var times figure.Series
	figure.Interleave(b.repeats, commands, func(each command) {
		cmd := each.new()
		var output []byte
		var err error
		times.Add(each.name, figure.Milliseconds(func() { output, err = cmd.Output() }))
		require.True(b, cmd.ProcessState != nil && cmd.ProcessState.Exited() && cmd.ProcessState.ExitCode() <= worstStatus, "%s: %v", each.name, err)
		require.GreaterOrEqual(b, bytes.Count(output, []byte("\n")), each.leastLines, "the lines of %s", each.name)
	})
	b.Table(size, "Milliseconds", "Times kubectl's")
	for _, each := range commands {
		b.Row(each.name, times.Of(each.name), times.Of(each.name).Over(times.Of(listing.name)))
	}
}
