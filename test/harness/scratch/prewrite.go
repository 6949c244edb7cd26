package scratch

import "github.com/berth-csi/berth/test/harness/sandbox"

// Prewrite writes every block of the sparse disk, so that a first write costs what any other does.
func (f *Filesystem) Prewrite() {
	f.t.Helper()
	f.Unmount()
	sandbox.Command(f.t, "dd", "if="+f.Device, "of="+f.Device, "bs=4M", "iflag=direct", "oflag=direct", "conv=fsync")
	f.Mount(f.options.MountOptions...)
}
