package main

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"
)

type options struct {
	suites                   []suite
	pools                    []poolKind
	repeats, volumes, files  int
	replicas, nodes, claims  int
	duration                 time.Duration
	snapshotSizes, moveSizes []int64
	largest                  int64
	hostPath, baseline       string
}

func parseOptions() options {
	var o options
	define(&o.suites, "suites", suiteNames(), "the `list` of suites to run", listOf(parseSuite))
	flag.Func("pools", "the `list` of pools, from ext4, xfs, btrfs and host, in place of each suite's own", into(&o.pools, listOf(parsePool)))
	define(&o.repeats, "repeats", "5", "the `number` of rounds", parseCount)
	define(&o.duration, "duration", "2s", "the `time` for one measurement of a rate", time.ParseDuration)
	define(&o.volumes, "volumes", "1000", "the `number` of volumes on a crowded node, and in the plugin suite", parseCount)
	define(&o.files, "files", "1000000", "the `number` of files in a large directory volume", parseCount)
	define(&o.largest, "largest", "1Ti", "the `size` of a large volume, which stays unwritten", parseSize)
	define(&o.snapshotSizes, "snapshot-sizes", "100Mi,1Gi,10Gi", "the `list` of amounts of data to snapshot; twice the largest must fit on the disk", listOf(parseSize))
	define(&o.moveSizes, "move-sizes", "200Mi,2Gi,8Gi", "the `list` of amounts of data to move, of at most 9Gi", listOf(parseSize))
	define(&o.replicas, "replicas", "30", "the `number` of replicas in the burst suite", parseCount)
	define(&o.nodes, "nodes", "50", "the `number` of nodes in the scale suite", parseCount)
	define(&o.claims, "claims", "2000", "the `number` of claims in the scale suite", parseCount)
	flag.Func("host-path", "the `path` of csi-driver-host-path's static hostpathplugin; without it that peer is not measured", into(&o.hostPath, parseProgram))
	flag.Func("baseline", "the `path` of another build of berth, to run beside this one in the lifecycle and fio suites", into(&o.baseline, parseProgram))
	flag.Parse()
	if flag.NArg() > 0 {
		fmt.Fprintf(os.Stderr, "%q is not an option: name suites with -suites, and see -help\n", flag.Arg(0))
		os.Exit(2)
	}
	return o
}

// define adds an option whose default is written as a user would write it.
func define[Value any](target *Value, name, initial, usage string, parse func(string) (Value, error)) {
	set := into(target, parse)
	if err := set(initial); err != nil {
		panic(err)
	}
	flag.Func(name, usage+" (default "+initial+")", set)
}

func into[Value any](target *Value, parse func(string) (Value, error)) func(string) error {
	return func(text string) (err error) {
		*target, err = parse(strings.TrimSpace(text))
		return err
	}
}

func listOf[Item any](parse func(string) (Item, error)) func(string) ([]Item, error) {
	return func(list string) (items []Item, err error) {
		for text := range strings.SplitSeq(list, ",") {
			item, err := parse(strings.TrimSpace(text))
			if err != nil {
				return nil, err
			}
			items = append(items, item)
		}
		return items, nil
	}
}

func suiteNames() string {
	var names []string
	for _, s := range suites {
		names = append(names, s.name)
	}
	return strings.Join(names, ",")
}

func parseSuite(name string) (suite, error) {
	i := slices.IndexFunc(suites, func(s suite) bool { return strings.EqualFold(s.name, name) })
	if i < 0 {
		return suite{}, fmt.Errorf("%q is not one of %s", name, suiteNames())
	}
	return suites[i], nil
}

func parsePool(name string) (poolKind, error) {
	kind := poolKind(strings.ToLower(name))
	if !slices.Contains([]poolKind{ext4Pool, xfsPool, btrfsPool, hostPool}, kind) {
		return "", fmt.Errorf("%q is not one of ext4, xfs, btrfs and host", name)
	}
	return kind, nil
}

func parseCount(text string) (int, error) {
	count, err := strconv.Atoi(text)
	if err != nil || count < 1 {
		return 0, errors.New("give a whole number above 0")
	}
	return count, nil
}

func parseSize(text string) (int64, error) {
	size, err := resource.ParseQuantity(text)
	if err != nil || size.Value() < 1<<20 {
		return 0, fmt.Errorf("%q is not a size of 1Mi or more, such as 10Gi", text)
	}
	return size.Value(), nil
}

func parseProgram(name string) (string, error) {
	path, err := exec.LookPath(name)
	if err != nil {
		return "", err
	}
	return filepath.Abs(path)
}
