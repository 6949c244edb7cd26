#!/usr/bin/env bash
# tool.sh NAME prints the cache directory that holds a tool, and fetches or builds it first if need be.
# shellcheck source=scripts/cache.sh
source "$(dirname "$0")/cache.sh"

from_conda() {
	local dir=$1 client
	shift
	client=$(command -v micromamba mamba conda | head -1) || true
	[[ $client ]] || die "$* comes from conda-forge, and none of micromamba, mamba and conda is on PATH.
Install one (micromamba is a single file, and needs no set-up) and run this again."
	say "Fetching $* from conda-forge into $dir"
	rmdir "$dir"
	"$client" create --yes --quiet --prefix "$dir" --override-channels --channel conda-forge "$@"
}

# Installing these packages would start their services, and containerd's would remove Docker's.
from_debian() {
	local dir=$1 package
	shift
	say "Unpacking Debian's $* into $dir"
	apt-get --quiet --quiet update
	cd "$dir"
	apt-get --quiet -o APT::Sandbox::User=root download "$@"
	for package in *.deb; do
		dpkg --extract "$package" .
		rm "$package"
	done
}

sidecars() {
	say "Building the CSI sidecars that tools/go.mod pins into $1 (a few minutes the first time)"
	mkdir "$1/bin"
	go build -C tools -trimpath -ldflags '-s -w' -o "$1/bin/" tool
}

snapshot_manifests() {
	local module=github.com/kubernetes-csi/external-snapshotter
	go mod download -C tools $module/v8 $module/client/v8
	install -m 644 -t "$1" \
		"$(go list -C tools -m -f '{{.Dir}}' $module/client/v8)"/config/crd/*.storage.k8s.io_*.yaml \
		"$(go list -C tools -m -f '{{.Dir}}' $module/v8)"/deploy/kubernetes/snapshot-controller/rbac-*.yaml
}

local_path() {
	local module=github.com/rancher/local-path-provisioner@$2
	say "Building $module into $1"
	GOBIN=$1/image/usr/bin go install -trimpath -ldflags '-s -w' "$module"
	install -m 644 -t "$1" "$(go env GOMODCACHE)/$module/deploy/local-path-storage.yaml"
}

debian_root() {
	say "Making a minimal Debian 12 in $1 with debootstrap (about a minute)"
	unshare --mount debootstrap --variant=minbase bookworm "$1" | sed --unbuffered --quiet '0~50p'
	rm -rf "$1"/var/cache/apt/archives/*.deb "$1"/var/lib/apt/lists/*
}

guest_kernel() {
	local dir=$1 init=$PWD/test/harness/vm/init.sh package
	apt-get --quiet --quiet update
	package=$(apt-cache depends linux-image-amd64 | awk '/Depends: linux-image/ { print $2 }') || true
	[[ $package ]] || die "The VM tests boot Debian's linux-image-amd64, which apt does not offer here: run them on Debian for amd64."
	mkdir -p "$dir"/{package,root/modules}
	from_debian "$dir/package" "$package"
	mv boot/vmlinuz-* "$dir/vmlinuz"
	[[ -d lib/modules ]] || ln -s usr/lib lib
	depmod --basedir . "${package#linux-image-}"
	# crc32c-intel refuses to load on the emulated processor.
	modprobe --dirname . --set-version "${package#linux-image-}" --config /dev/null --show-depends --all \
		crc32c_generic virtio_pci 9pnet_virtio 9p loop quota_v2 ext4 xfs |
		awk '$1 == "insmod" && !/crc32c-intel/ && !seen[$2]++ { printf "%s ../root/modules/%02d.ko\n", $2, NR }' | xargs -L1 cp
	cd "$dir/root"
	install -m 755 "$init" init
	install -m 755 "$(command -v busybox)" busybox
	find . | cpio --quiet --create --format newc >"$dir/initramfs"
	rm -rf "$dir"/{package,root}
}

case ${1:-} in
kernel) cached kernel "$(digest test/harness/vm/init.sh)" guest_kernel ;;
helm) cached helm "" from_conda kubernetes-helm=4.2.0 ;;
kubernetes) cached kubernetes "" from_conda kubernetes-{server,node,client}=1.34.3 ;;
golangci-lint) cached golangci-lint "" from_conda golangci-lint=2.12.2 ;;
postgresql) cached postgresql "" from_conda postgresql=17 ;;
prometheus) cached prometheus "" from_debian prometheus ;;
runtime) cached runtime "" from_debian containerd runc containernetworking-plugins etcd-server ;;
sidecars) cached sidecars "$(digest tools)" sidecars ;;
snapshot-manifests) cached snapshot-manifests "$(digest tools)" snapshot_manifests ;;
local-path) cached local-path "" local_path v0.0.37 ;;
debian) cached debian "" debian_root ;;
*) die "usage: $0 kernel|helm|kubernetes|golangci-lint|postgresql|prometheus|runtime|sidecars|snapshot-manifests|local-path|debian" ;;
esac
