#!/usr/bin/env bash
# Installs the Debian packages that the tests need and this machine lacks. It upgrades and removes
# nothing. None of these starts a service: servers are unpacked into the cache by tool.sh instead.
set -euo pipefail

packages=(
	btrfs-progs buildah busybox-static cpio debootstrap e2fsprogs fio gcc iproute2
	kmod libc6-dev libseccomp2 qemu-system-x86 shellcheck util-linux xfsprogs xz-utils
)

if ! command -v apt-get >/dev/null; then
	echo "==> This is not Debian, so nothing is installed. The privileged tests need: ${packages[*]}" >&2
	exit 0
fi

missing=()
for package in "${packages[@]}"; do
	[[ $(dpkg-query --show --showformat '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] || missing+=("$package")
done
((${#missing[@]})) || exit 0

if ((EUID != 0)); then
	echo "==> Not root, so these packages stay missing: ${missing[*]}" >&2
	exit 0
fi
echo "==> Installing with apt-get: ${missing[*]}" >&2
apt-get --quiet update
DEBIAN_FRONTEND=noninteractive NEEDRESTART_SUSPEND=1 \
	apt-get --quiet --yes --no-install-recommends --no-upgrade --no-remove install "${missing[@]}"
