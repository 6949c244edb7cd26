#!/usr/bin/env bash
# A worker's PID 1. It starts in new namespaces, builds the node's root, and runs its two daemons.
set -euo pipefail
here=$(dirname "$0")
root=$here/root

if [[ ${1:-} != confined ]]; then
	# The harness writes a line once this process has its cgroups and its network interface.
	read -r
	exec unshare --mount --propagation private --cgroup bash "$0" confined
fi

hostname '{{.Hostname}}'
ip link set lo up
ip link set eth0 up
ip address add '{{.IP}}/24' dev eth0
ip route add default via '{{.Gateway}}'

LC_ALL=C sort "$here/disks" | while read -r mount_point device; do
	mount --mkdir "$device" "$root$mount_point"
done
cd "$root"
mkdir -p etc mnt tmp var/lib var/log host
for name in bin sbin lib lib64; do ln -sfn usr/$name $name; done
ln -sfn ../run var/run
cp -a /etc/{passwd,group,alternatives,ld.so.cache,mke2fs.conf} etc
cp /etc/os-release etc
echo '127.0.0.1 localhost' >etc/hosts
: >etc/resolv.conf
md5sum <<<"$here" | cut -c1-32 >etc/machine-id

mount --mkdir --bind -o ro /usr usr
mount --mkdir --bind -o ro '{{.Kubernetes}}' opt/kubernetes
mount --mkdir --bind -o ro '{{.Runtime}}' opt/runtime
mount --mkdir --bind -o ro "$here" etc/node
mount --mkdir --rbind /dev dev
mount --mkdir -t proc proc proc
mount --mkdir -t sysfs sysfs sys
mount --mkdir -t tmpfs tmpfs run

if [[ -e /sys/fs/cgroup/cgroup.controllers ]]; then
	mount -t cgroup2 cgroup2 sys/fs/cgroup
	mkdir sys/fs/cgroup/init
	echo 0 >sys/fs/cgroup/init/cgroup.procs
	sed 's/[^ ]\+/+&/g' sys/fs/cgroup/cgroup.controllers >sys/fs/cgroup/cgroup.subtree_control
else
	mount -t tmpfs tmpfs sys/fs/cgroup
	while IFS=: read -r _ controllers _; do
		[[ -z $controllers ]] || mount --mkdir -t cgroup -o "$controllers" cgroup "sys/fs/cgroup/${controllers#name=}"
	done <proc/self/cgroup
fi

# kubelet insists on these settings, which belong to the whole machine, so it is shown stand-ins.
for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
	kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
	stand_in=$(mktemp run/sysctl.XXXXXX)
	echo "${setting#*=}" >"$stand_in"
	mount --bind "$stand_in" "proc/sys/${setting%=*}"
done

exec 3>>'{{.Logs}}/{{.ID}}-containerd.log' 4>>'{{.Logs}}/{{.ID}}-kubelet.log'
pivot_root . host
cd /
umount --lazy /host
mount --make-rshared /

export PATH=/opt/kubernetes/bin:/opt/runtime/usr/bin:/opt/runtime/usr/sbin:$PATH
containerd --config /etc/node/containerd.toml >&3 2>&3 3>&- 4>&- &
until [[ -S /run/containerd/containerd.sock ]]; do sleep 0.1; done
mkfifo /run/start-kubelet
touch '/run/booted-{{.ID}}'

while read -r </run/start-kubelet; do
	kubelet --config /etc/node/kubelet.yaml --kubeconfig /etc/node/kubeconfig --root-dir '{{.KubeletDir}}' \
		--hostname-override '{{.Name}}' --node-labels 'kubernetes.io/hostname={{.Hostname}}' --node-ip '{{.IP}}' >&4 2>&4 3>&- 4>&- &
	echo $! >/run/kubelet.pid
	wait $! || true
done
