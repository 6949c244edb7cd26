#!/busybox sh
# shellcheck shell=sh
# The guest's first process. It makes the host's files the read-only root and runs the script that the
# kernel's command line names. When that ends the kernel panics, which ends QEMU.
set -eu

/busybox mkdir -p /bin /host
/busybox --install -s /bin
for module in /modules/*; do
	insmod "$module"
done
mount -t 9p -o ro,trans=virtio,version=9p2000.L,cache=loose,msize=512000 host /host
mount -t proc proc /host/proc
mount -t sysfs sysfs /host/sys
mount -t devtmpfs devtmpfs /host/dev
mkdir /host/dev/shm
mount -t tmpfs -o size=90% tmpfs /host/dev/shm
exec switch_root /host /bin/sh "${guest_script:?}"
