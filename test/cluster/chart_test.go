package cluster_test

import (
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/berth-csi/berth/test/harness/cluster"
)

func helmTemplate(t *testing.T, values string) *exec.Cmd {
	t.Helper()
	helm := filepath.Join(cluster.Tool(t, "helm"), "bin/helm")
	cmd := exec.Command(helm, "template", "berth", cluster.Source(t, "deploy/chart"), "--namespace=default", "--kube-version=1.32.0", "--values=-")
	cmd.Stdin = strings.NewReader(values)
	return cmd
}

func TestTheChartRefusesMistakesByName(t *testing.T) {
	t.Parallel()
	for values, complaint := range map[string]string{
		"kubeletdir: /var/lib/k0s/kubelet":                     "kubeletdir",
		"kubeletDir: var/lib/kubelet":                          "kubeletDir",
		"image: {repo: example/berth}":                         "repo",
		"pools: {fast: {path: /mnt/fast, headrom: 1Gi}}":       "headrom",
		"pools: {fast: {path: /mnt/fast, hostMount: /srv}}":    "or a directory above it",
		"pools: {fast: {path: /usr/local/berth}}":              "would hide the driver's own files",
		"pools: {default: null}":                               "no pool is left",
		"classes: [{name: a, parameters: {backnd: loop}}]":     "backnd",
		"classes: [{name: a, fsType: ntfs}]":                   "fsType",
		"nodeGroups: [{name: a, selector: {disks: nvme}}]":     "selector",
		"snapshots: {enable: true}":                            "enable",
		"sidecars: {provisioner: {extraargs: [--timeout=1m]}}": "extraargs",
	} {
		result := cluster.Try(t, helmTemplate(t, values))
		assert.NotZero(t, result.Code, values)
		assert.Contains(t, result.Stderr, complaint, values)
	}
}

func TestTheChartTakesValuesAsPeopleTypeThem(t *testing.T) {
	t.Parallel()
	for values, rendered := range map[string]string{
		"pools: {fast: {path: /mnt/nvme/berth/}}":                                    `"--pool=fast=/mnt/nvme/berth"`,
		"pools: {fast: {path: /mnt/nvme/berth}}":                                     `"--own-disk=fast"`,
		"pools: {fast: {path: /mnt/my disk}}":                                        `"--pool=fast=/mnt/my disk"`,
		"pools: {default: {headroom: 5000000000}}":                                   `"--headroom=default=5000000000"`,
		"pools: {default: {headroom: 0}}":                                            `"--headroom=default=0"`,
		"classes: [{name: a, parameters: {backend: directory, enforceSize: false}}]": `enforceSize: "false"`,
		"image: {tag: 20270104}":                                                     `"localhost/berth:20270104"`,
	} {
		assert.Contains(t, cluster.Output(t, helmTemplate(t, values)), rendered, values)
	}
}

// With seLinuxMount, kubelet would tell the runtime not to relabel, and give a directory an option that it cannot take.
func TestRelabellingIsLeftToTheRuntime(t *testing.T) {
	t.Parallel()
	assert.Contains(t, cluster.Output(t, helmTemplate(t, "{}")), "seLinuxMount: false")
}
