// Command cluster is behind `make cluster-up`, `make cluster-down` and `make demo`.
package main

import (
	"crypto/sha256"
	"fmt"
	"log"
	"os"
	"strings"

	"github.com/stretchr/testify/require"

	"github.com/berth-csi/berth/test/harness/cluster"
	"github.com/berth-csi/berth/test/harness/sandbox"
)

const wrapper = "bin/in-cluster"

func main() {
	log.SetFlags(0)
	commands := map[string]func(cluster.T){"up": up, "down": down, "demo": demo}
	if len(os.Args) != 2 || commands[os.Args[1]] == nil {
		log.Fatal("usage: cluster up|down|demo")
	}
	if os.Geteuid() != 0 {
		log.Fatal("A test cluster needs root, for mounts, loop devices and namespaces.")
	}
	if !sandbox.Scope(commands[os.Args[1]]) {
		os.Exit(1)
	}
}

// directory gives each checkout a cluster of its own.
func directory(t cluster.T) string {
	return cluster.Dir(t, fmt.Sprintf("up-%.4x", sha256.Sum256([]byte(cluster.Source(t)))))
}

func up(t cluster.T) {
	c := cluster.Resume(t, directory(t))
	if c == nil {
		down(t)
		c = cluster.Open(t, directory(t), cluster.Standard())
	}
	c.Plugin(t)

	script := "#!/bin/sh\n[ $# -gt 0 ] || set -- \"${SHELL:-sh}\"\nexec"
	for _, word := range c.AdminPrefix() {
		script += " '" + strings.ReplaceAll(word, "'", `'\''`) + "'"
	}
	require.NoError(t, os.MkdirAll(cluster.Source(t, "bin"), 0o755))
	require.NoError(t, os.WriteFile(cluster.Source(t, wrapper), []byte(script+" \"$@\"\n"), 0o755))
	c.Detach(t)
	t.Logf("Berth is ready. Try `%s kubectl berth status`, and end with `make cluster-down`.", wrapper)
}

func down(t cluster.T) {
	require.NoError(t, os.RemoveAll(cluster.Source(t, wrapper)))
	require.NoError(t, cluster.Remove(directory(t)))
	cluster.RemoveAbandoned(t)
}
