package cluster

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"k8s.io/apimachinery/pkg/util/wait"
)

const cgroupRoot = "/sys/fs/cgroup"

// cgroups is one group of processes: its directory in each hierarchy, of which cgroup v2 has one.
type cgroups []string

// ownCgroups names a group under the caller's. Under cgroup v2 a group that holds processes cannot
// hand controllers down, so there it goes under the root.
func ownCgroups(name string) (cgroups, error) {
	if _, err := os.Stat(cgroupRoot + "/cgroup.controllers"); err == nil {
		return cgroups{filepath.Join(cgroupRoot, name)}, nil
	}
	table, err := os.ReadFile("/proc/self/cgroup")
	var group cgroups
	for line := range strings.Lines(string(table)) {
		if fields := strings.SplitN(strings.TrimSpace(line), ":", 3); fields[1] != "" {
			group = append(group, filepath.Join(cgroupRoot, strings.TrimPrefix(fields[1], "name="), fields[2], name))
		}
	}
	return group, err
}

func (g cgroups) child(name string) cgroups {
	var child cgroups
	for _, dir := range g {
		child = append(child, filepath.Join(dir, name))
	}
	return child
}

func (g cgroups) create() error {
	for _, dir := range g {
		if err := os.Mkdir(dir, 0o755); err != nil {
			return err
		}
		// A new v1 cpuset has no CPUs and takes no process.
		for _, name := range []string{"cpuset.cpus", "cpuset.mems"} {
			if inherited, err := os.ReadFile(filepath.Join(filepath.Dir(dir), name)); err == nil {
				if err := setIfPresent(dir, name, string(inherited)); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

// createParent makes a group that holds only other groups.
func (g cgroups) createParent() error {
	err := g.create()
	for _, dir := range g {
		controllers, _ := os.ReadFile(filepath.Join(dir, "cgroup.controllers"))
		for controller := range strings.FieldsSeq(string(controllers)) {
			err = errors.Join(err, setIfPresent(dir, "cgroup.subtree_control", "+"+controller))
		}
		// By default a whole cluster would get the CPU share of one compiler thread.
		err = errors.Join(err, setIfPresent(dir, "cpu.shares", "4096"), setIfPresent(dir, "cpu.weight", "400"))
	}
	return err
}

func setIfPresent(dir, name, value string) error {
	path := filepath.Join(dir, name)
	if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return os.WriteFile(path, []byte(value), 0)
}

func (g cgroups) add(pid int) error {
	var err error
	for _, dir := range g {
		err = errors.Join(err, setIfPresent(dir, "cgroup.procs", strconv.Itoa(pid)))
	}
	return err
}

// destroy kills every process in the group and below it, and removes the groups.
func (g cgroups) destroy() error {
	var last error
	err := wait.PollUntilContextTimeout(context.Background(), pollInterval, Patience, true, func(context.Context) (bool, error) {
		last = nil
		for _, dir := range g.deepestFirst() {
			members, _ := os.ReadFile(filepath.Join(dir, "cgroup.procs"))
			for member := range strings.FieldsSeq(string(members)) {
				// A process outside the reader's PID namespace is listed as 0.
				if pid, _ := strconv.Atoi(member); pid > 0 {
					_ = syscall.Kill(pid, syscall.SIGKILL)
				}
			}
			if err := syscall.Rmdir(dir); err != nil {
				last = fmt.Errorf("remove %s: %w", dir, err)
			}
		}
		return last == nil, nil
	})
	return errors.Join(err, last)
}

func (g cgroups) deepestFirst() []string {
	var dirs []string
	for _, top := range g {
		_ = filepath.WalkDir(top, func(path string, entry fs.DirEntry, err error) error {
			if err == nil && entry.IsDir() {
				dirs = append(dirs, path)
			}
			return nil
		})
	}
	slices.Reverse(dirs)
	return dirs
}
