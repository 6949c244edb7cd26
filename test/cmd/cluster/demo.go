package main

import (
	"fmt"
	"os"
	"text/tabwriter"

	"github.com/stretchr/testify/require"

	"github.com/berth-csi/berth/test/harness/cluster"
)

func demo(t cluster.T) {
	c := cluster.Start(t, cluster.Config{Workers: cluster.Standard().Workers})
	ns := c.Namespace(t)

	fmt.Println("\nSix replicas each take an exclusive lock on /data/repo.lock, in a 200Mi claim of their own:")
	pods := ns.RunLockers()
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 3, ' ', 0)
	fmt.Fprintln(table, "\nREPLICA\tNODE\tVOLUME\tSAYS")
	for _, pod := range pods {
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\n", pod.Name, pod.Spec.NodeName, ns.WaitBound("data-"+pod.Name).Name, ns.Kubectl("logs", pod.Name))
	}
	require.NoError(t, table.Flush())

	show := func(pod, script string) cluster.Result {
		result := ns.TrySh(pod, script)
		fmt.Printf("\n%s$ %s\n%s%s", pod, script, result.Stdout, result.Stderr)
		return result
	}
	fmt.Println("\nOne of them tries to write a gigabyte, and is stopped at its limit:")
	require.Contains(t, show("repo-0", "dd if=/dev/zero of=/data/big bs=1M count=1024").Stderr, "No space left on device")
	show("repo-0", "df -h /data")
	fmt.Println("\nIts neighbours notice nothing:")
	require.Zero(t, show("repo-1", "echo fine >/data/note; df -h /data").Code)
	fmt.Println("\nRemoving the cluster.")
}
