package cluster_test

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-csi/berth/internal/cluster/objects"
	"github.com/berth-csi/berth/internal/volume"
	"github.com/berth-csi/berth/test/harness/cluster"
)

// What the plugin says as it begins each step.
var moveSteps = []string{"Reserving space", "Copying", "Closing the source", "Evicted pod", "Binding the copy", "Opening the copy"}

// crawl keeps a copy going for as long as a test needs.
const crawl = "--bandwidth=16Ki"

// A mover is a plugin that is at work.
type mover struct {
	cmd    *exec.Cmd
	lines  *bufio.Scanner
	output strings.Builder
}

// moveUntil returns when the plugin has begun a step.
func (a *tenant) moveUntil(step string, args ...string) *mover {
	a.t.Helper()
	return a.pluginUntil(step, append([]string{"move", "-n", a.Name, a.claims[0].Name, "--yes"}, args...)...)
}

func (a *tenant) pluginUntil(step string, args ...string) *mover {
	a.t.Helper()
	m := &mover{cmd: a.c.Plugin(a.t, args...)}
	stdout, err := m.cmd.StdoutPipe()
	require.NoError(a.t, err)
	m.cmd.Stderr, m.lines = m.cmd.Stdout, bufio.NewScanner(stdout)
	require.NoError(a.t, m.cmd.Start())
	a.t.Cleanup(func() { m.signal(os.Kill) })
	require.True(a.t, m.readUntil(step), "the plugin ended before %q:\n%s", step, &m.output)
	return m
}

func (m *mover) readUntil(text string) bool {
	for m.lines.Scan() {
		if fmt.Fprintln(&m.output, m.lines.Text()); strings.Contains(m.lines.Text(), text) {
			return true
		}
	}
	return false
}

// wait returns all that the plugin said.
func (m *mover) wait() string {
	m.readUntil("\n")
	_ = m.cmd.Wait() // What it said tells how it ended.
	return m.output.String()
}

func (m *mover) signal(signal os.Signal) string {
	_ = m.cmd.Process.Signal(signal) // It may have ended.
	return m.wait()
}

// letStop may end the pod before its own command has returned.
func (a *tenant) letStop() { a.TrySh(a.pod, "rm /tmp/hold") }

func (a *tenant) resume() {
	a.t.Helper()
	requireSucceeded(a.t, a.move("--to", destination))
	a.requireOn(destination)
}

// abort expects a refusal if the plugin got as far as its commit, which a signal may be too late to prevent.
func (a *tenant) abort(said string) {
	a.t.Helper()
	result := a.move("--abort")
	switch committed := strings.Contains(said, "Binding the copy"); {
	case committed && (strings.Contains(result.Stderr, "too late to abort") || strings.Contains(result.Stdout, "Nothing to do")):
		a.resume()
	default:
		require.NotContains(a.t, said, "Opening the copy", "an abort after the commit")
		requireSucceeded(a.t, result)
		a.requireOn(origin)
	}
}

func interruptionCases(c *cluster.Cluster) map[string]func(*testing.T) {
	cases := map[string]func(*testing.T){}
	for i, step := range moveSteps {
		if *long || i%2 == 1 {
			cases["killed at "+step+", then resumed"] = func(t *testing.T) {
				a := newTenant(t, c)
				a.moveUntil(step).signal(os.Kill)
				a.resume()
			}
		}
		if *long || i%2 == 0 {
			cases["killed at "+step+", then aborted"] = func(t *testing.T) {
				a := newTenant(t, c)
				a.abort(a.moveUntil(step).signal(os.Kill))
			}
		}
	}
	for ending, end := range map[string]func(*tenant, *mover){
		"interrupted while the pod is down, it gives the volumes back": func(a *tenant, m *mover) {
			assert.Contains(a.t, m.signal(os.Interrupt), "The data is still on its node")
			a.letStop()
			assert.Equal(a.t, origin, a.WaitReady(a.pod).Spec.NodeName)
			a.resume()
		},
		"killed while the claims are Lost, then aborted": func(a *tenant, m *mover) {
			m.signal(os.Kill)
			assert.NotContains(a.t, a.berth("doctor").Stdout, "has lost its PV")
			a.letStop()
			a.abort("")
		},
	} {
		cases[ending] = func(t *testing.T) {
			a := newTenant(t, c)
			a.Sh(a.pod, "touch /tmp/hold")
			end(a, a.moveUntil("Evicted pod"))
		}
	}
	cases["an abort never deletes the only copy"] = func(t *testing.T) {
		a := newTenant(t, c)
		source := a.WaitBound("data").Spec.CSI.VolumeHandle
		lift := a.stopAtBinding()
		c.Kubectl(t, "exec", "-n", cluster.BerthNamespace, c.Node(origin).DriverPod(t).Name, "--", "berth", "delete", source)
		requireMoveRefused(t, a.move("--abort"), "its copy is verified: finish with")
		lift()
		a.resume()
	}
	cases["a move whose PV is refused can be aborted"] = func(t *testing.T) {
		a := newTenant(t, c)
		a.stopAtBinding()
		a.abort("")
	}
	return cases
}

// stopAtBinding leaves a move with its copies verified, and the PV of the claim "data" refused until lift is called.
func (a *tenant) stopAtBinding() (lift func()) {
	a.c.Apply(a.t, fmt.Sprintf(`
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: %[1]s}
spec:
  matchConstraints:
    resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [persistentvolumes]}]
  validations:
    - expression: object.metadata.name != %[2]q || object.spec.nodeAffinity.required.nodeSelectorTerms[0].matchExpressions[0].values[0] != %[3]q
      message: not there
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: %[1]s}
spec: {policyName: %[1]s, validationActions: [Deny]}`, a.Name, a.WaitBound("data").Name, destination))
	probe := a.WaitBound("data")
	probe.ResourceVersion, probe.Spec.NodeAffinity = "", objects.PinTo(destination)
	await := func(refused bool) {
		cluster.Wait(a.t, "the policy to take effect", func(ctx context.Context) error {
			_, err := a.c.Client.CoreV1().PersistentVolumes().Create(ctx, probe, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
			return cluster.Expect(strings.Contains(fmt.Sprint(err), "not there") == refused, "the answer is %v", err)
		})
	}
	await(true)
	requireMoveRefused(a.t, a.move(), "not there")
	return func() {
		a.c.Kubectl(a.t, "delete", "validatingadmissionpolicybinding", a.Name)
		await(false)
	}
}

func testUnfinishedMove(t *testing.T, c *cluster.Cluster) {
	a := newTenant(t, c)
	pv := a.WaitBound("data")
	m := a.moveUntil("Copying", crawl)
	requireMoveRefused(t, a.berth("move", "files", "--yes"), "another command is at work")
	m.signal(os.Kill)

	requireMoveRefused(t, a.berth("doctor"), "has an unfinished move from worker-2 to worker-1")
	requireMoveRefused(t, a.move("--to", origin), "is unfinished")
	marker := c.Node(destination).Sh(t, `sed -nE 's/.*"id": *"(.*)".*/\1/p' `+cluster.DefaultPool+"/berth-pool.json")
	copyID := volume.ID{Pool: volume.PoolID(marker), Key: volume.KeyOf(pv.Name)}.String()
	for _, repair := range []string{"prune", "adopt"} {
		requireMoveRefused(t, cluster.Try(t, c.Plugin(t, repair, copyID, "--yes")), "is part of the unfinished move")
	}

	// Without its journal, as after a rebuild, the move leaves a source to unmark and a copy that is of no use.
	for line := range strings.Lines(c.Kubectl(t, "get", "configmaps", "-n", cluster.BerthNamespace, "-o", "name")) {
		for _, claim := range a.claims {
			if name := strings.TrimSpace(line); strings.HasSuffix(name, string(volume.KeyOf(a.WaitBound(claim.Name).Name))) {
				c.Kubectl(t, "delete", "-n", cluster.BerthNamespace, name)
			}
		}
	}
	requireMoveRefused(t, a.berth("doctor"), "by a move that has no record")
	requireMoveRefused(t, cluster.Try(t, c.Plugin(t, "adopt", copyID+"="+a.Name+"/other", "--yes")), "no pod has used it")
	for _, claim := range a.claims {
		requireSucceeded(t, a.berth("move", claim.Name, "--abort", "--yes"))
		cluster.Output(t, c.Plugin(t, "prune", volume.ID{Pool: volume.PoolID(marker), Key: volume.KeyOf(a.WaitBound(claim.Name).Name)}.String(), "--yes"))
	}
	a.requireOn(origin)
}

// disruptionCases disturb a whole node, so they run one at a time. test/move has them at every step.
func disruptionCases(c *cluster.Cluster) map[string]func(*testing.T) {
	cases := map[string]func(*testing.T){}
	if !*long {
		return cases
	}
	for name, disrupt := range map[string]func(*testing.T, *mover){
		"the source's driver dies":      func(t *testing.T, _ *mover) { c.Node(origin).KillDriver(t) },
		"the destination's driver dies": func(t *testing.T, _ *mover) { c.Node(destination).KillDriver(t) },
		"the network drops everything": func(t *testing.T, m *mover) {
			route := "blackhole " + c.Node(destination).DriverPod(t).Status.PodIP
			c.Node(origin).Sh(t, "ip route add "+route)
			m.wait()
			c.Node(origin).Sh(t, "ip route delete "+route)
		},
	} {
		for ending, end := range map[string]func(*tenant){"resumed": (*tenant).resume, "aborted": func(a *tenant) { a.abort("") }} {
			cases[name+", then "+ending] = func(t *testing.T) {
				a := newTenant(t, c)
				m := a.moveUntil("Copying", crawl)
				disrupt(t, m)
				require.Contains(t, m.wait(), "error: ")
				c.WaitForBerth(t)
				end(a)
			}
		}
	}
	cases["a drain that is aborted takes its cordon back"] = func(t *testing.T) {
		a := newTenant(t, c)
		m := a.pluginUntil("Copying", "drain", origin, "--yes", crawl)
		m.signal(os.Interrupt)
		cluster.Output(t, c.Plugin(t, "drain", origin, "--abort", "--yes"))
		assert.Empty(t, c.Kubectl(t, "get", "node", origin, "-o", "jsonpath={.spec.unschedulable}"))
		a.requireOn(origin)
	}
	return cases
}
