package cluster_test

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-csi/berth/test/harness/cluster"
)

// The test follows the page itself. Its hostPath PV, pinned to a node, is also what local-path makes.
func TestImportRecipeKeepsTheDataAndTheClaimsName(t *testing.T) {
	t.Parallel()
	c := shared(t)
	o := &operator{t: t, c: c, ns: c.Namespace(t)}
	const inventory = `find . | sort | xargs stat -c '%n %F %u:%g %a %Y' | grep -v 'symbolic link'; stat -c %h notes/a; readlink link; sha256sum notes/a`
	node := c.Node("worker-2")
	node.Sh(t, `mkdir -p /srv/notes/notes; cd /srv/notes; head -c 1M /dev/urandom >notes/a; ln notes/a .b; ln -s /nowhere link
		chown -R 999:998 .; chmod 750 .; chmod 600 .b; touch -d 2020-01-01 . notes .b`)
	want := node.Sh(t, "cd /srv/notes; "+inventory)
	t.Cleanup(func() {
		c.Kubectl(t, "delete", "pv", "old-data", "--ignore-not-found", "--wait=false")
		node.Sh(t, "rm -r /srv/notes")
	})

	kubeconfig := filepath.Join(t.TempDir(), "kubeconfig")
	require.NoError(t, os.WriteFile(kubeconfig, []byte(c.Kubectl(t, "config", "view", "--raw", "--flatten")), 0o600))
	c.Kubectl(t, "--kubeconfig", kubeconfig, "config", "set-context", "--current", "--namespace", o.ns.Name)
	o.succeeds("--version")
	page, err := os.ReadFile(cluster.Source(t, "docs/importing.md"))
	require.NoError(t, err)
	for _, block := range regexp.MustCompile("(?s)```(yaml|sh)\n(.*?)```").FindAllStringSubmatch(string(page), -1) {
		if block[1] == "yaml" {
			o.ns.Apply(block[2])
			continue
		}
		script := strings.ReplaceAll(block[2], "--timeout=1h", "--timeout="+cluster.Patience.String())
		shell := c.Command("env", "KUBECONFIG="+kubeconfig, "sh", "-ec", script)
		shell.Stdin = strings.NewReader("yes\n")
		t.Log(cluster.Output(t, shell))
	}

	pv := o.ns.WaitBound("data")
	o.setPolicy(pv.Name, "Delete")
	require.NotNil(t, pv.Spec.CSI)
	o.ns.Run(cluster.Pod("reader", "", o.claim("data")))
	assert.Equal(t, want, o.ns.Sh("reader", "cd /data; "+inventory))
	assert.Equal(t, want, node.Sh(t, "cd /srv/notes; "+inventory))
}
