package cluster

import (
	"errors"
	"os"
	"slices"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"

	"github.com/berth-csi/berth/test/harness/sandbox"
)

// powerOff ends a group of processes, and does to the volumes on its disks what a reboot would.
func (c *Cluster) powerOff(group cgroups, disks []string) error {
	list := func() (volumes []loopDevice) {
		for _, disk := range disks {
			volumes = append(volumes, Disk(disk).loops()...)
		}
		return volumes
	}
	// Most detach themselves as the processes die, and more may be attached until then.
	volumes := list()
	c.thaw(volumes)
	err := group.destroy()
	survivors := list()

	control, openErr := os.Open("/dev/loop-control")
	if err != nil || openErr != nil {
		return errors.Join(err, openErr)
	}
	defer control.Close()
	// kubelet holds a raw block volume open with a loop device of its own.
	for _, holder := range attachedLoops(func(l loopDevice) bool {
		return slices.ContainsFunc(survivors, func(volume loopDevice) bool { return l.over == volume.self })
	}) {
		err = errors.Join(err, holder.detach())
	}
	for _, volume := range slices.Concat(survivors, volumes) {
		err = errors.Join(err, volume.detach())
		// Berth has turned the device's discards off for good. The kernel refuses if it is in use again.
		_ = unix.IoctlSetInt(int(control.Fd()), unix.LOOP_CTL_REMOVE, int(volume.number))
	}
	return err
}

// thaw ends a snapshot's freeze, because a process that writes to a frozen volume cannot be killed.
func (c *Cluster) thaw(volumes []loopDevice) {
	for i := range c.state.Config.Workers {
		process := "/proc/" + c.pid(nodeID(i+1))
		table, err := os.Open(process + "/mountinfo")
		if err != nil {
			continue
		}
		mounts, _ := mountinfo.GetMountsFromReader(table, nil)
		table.Close()
		for _, mount := range mounts {
			if slices.ContainsFunc(volumes, func(l loopDevice) bool { return l.path == mount.Source }) {
				sandbox.ThawOne(process + "/root" + mount.Mountpoint)
			}
		}
	}
}
