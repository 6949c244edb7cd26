#!/usr/bin/env bash
# image.sh NAME prints the path of an image archive for the test cluster, and builds it first if need
# be. Nothing is pulled from a registry. `image.sh root REFERENCE DIRECTORY` packs any directory.
# shellcheck source=scripts/cache.sh
source "$(dirname "$0")/cache.sh"

# A store of its own keeps these stand-ins apart from the real images of the same names.
buildah() {
	mkdir -p "$cache/containers"
	flock --close "$cache/containers/lock" unshare --mount \
		buildah --root "$cache/containers/store" --runroot "$cache/containers/run" "$@"
}

# pack ROOT DESTINATION [OPTION...] makes an image of one layer. The options are `buildah config`'s.
pack() {
	local root=$1 destination=$2 container
	shift 2
	container=$(buildah from scratch)
	buildah add --quiet "$container" "$root" / >/dev/null
	buildah config --env PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin "$@" "$container"
	buildah commit --quiet --rm --format docker "$container" "$destination" >/dev/null
}

# archive DIRECTORY REFERENCE [OPTION...] turns DIRECTORY/root into DIRECTORY/image.tar.
archive() {
	say "Packing the image $2"
	pack "$1/root" "docker-archive:$1/image.tar:$2" "${@:3}"
	rm -rf --one-file-system "$1/root"
}

busybox_root() {
	install -D /bin/busybox "$1/bin/busybox"
	chroot "$1" /bin/busybox --install -s /bin
	install -d -m 1777 "$1/tmp"
}

busybox_image() {
	busybox_root "$1/root"
	archive "$@"
}

program_image() {
	busybox_root "$1/root"
	go build -trimpath -o "$1/root/bin/" "./test/cmd/$2"
	archive "$1" "localhost/$2:test"
}

# The tag is the module's version, so the cluster fails if the chart names another.
sidecar_image() {
	local dir=$1 program=$2 version
	version=$(go version -m "$program" | awk '$1 == "mod" { print $3 }')
	install -D -t "$dir/root" "$program"
	archive "$dir" "registry.k8s.io/sig-storage/${program##*/}:$version" --entrypoint "[\"/${program##*/}\"]"
}

postgres_image() {
	local root=$1/root
	say "Installing PostgreSQL into an image"
	cp --archive "$2" "$root"
	install -D /dev/stdin "$root/etc/postgresql-common/createcluster.conf" <<<'create_main_cluster = false'
	install /dev/stdin "$root/usr/sbin/policy-rc.d" <<<$'#!/bin/sh\nexit 101'
	# shellcheck disable=SC2016 # The shell in the image expands it.
	DEBIAN_FRONTEND=noninteractive LC_ALL=C chroot "$root" sh -ec '
		useradd --system --uid 999 --user-group postgres
		apt-get -qq update
		apt-get -qq --no-install-recommends -o Dpkg::Options::=--force-confold install postgresql-15 >/dev/null
		dpkg --purge --force-depends $(dpkg-query -Wf "\${Package} " "libllvm*" "libz3*" perl "libperl*" "perl-modules*" locales) >/dev/null 2>&1
		rm -rf /var/cache/apt /var/lib/apt/lists /usr/share/doc /usr/share/locale /usr/share/man'
	archive "$1" localhost/postgres:15 --env PATH=/usr/lib/postgresql/15/bin:/usr/bin:/bin
}

debian_base() {
	pack "$2" "localhost/debian:${1##*/}"
}

# The host's toolchain and caches are mounted into this base, so a warm build only links.
go_base() {
	busybox_root "$1/root"
	pack "$1/root" "localhost/go:${1##*/}" --env PATH=/host/go/bin:/bin \
		--env GOMODCACHE=/host/modules --env GOCACHE=/host/cache --env GOPROXY=off --env GOTOOLCHAIN=local
}

berth_image() {
	local dir=$1 version=$2 debian go options
	debian=$(scripts/tool.sh debian)
	debian=$(cached debian-base "" debian_base "$debian")
	go=$(cached go-base "" go_base)
	say "Building the Dockerfile"
	go build -trimpath ./cmd/driver ./cmd/controller
	options=(
		--pull-never --layers --isolation chroot --format docker
		--build-arg "DEBIAN_IMAGE=localhost/debian:${debian##*/}" --build-arg "GO_IMAGE=localhost/go:${go##*/}"
		--build-arg "TARGETARCH=$(go env GOARCH)" --build-arg "VERSION=$version" --volume "$(go env GOROOT):/host/go:ro"
		--volume "$(go env GOMODCACHE):/host/modules" --volume "$(go env GOCACHE):/host/cache"
	)
	# The tag keeps this stage's layers when the others are pruned.
	buildah bud "${options[@]}" --quiet --target tools --tag localhost/berth-tools . >/dev/null
	buildah bud "${options[@]}" --quiet --tag "localhost/berth:$version" . >/dev/null
	buildah push --quiet "localhost/berth:$version" "docker-archive:$dir/image.tar:localhost/berth:$version"
	buildah rmi --prune >/dev/null
}

root_image() {
	cp --archive "$3" "$1/root"
	archive "$1" "$2"
}

case ${1:-} in
busybox) dir=$(cached busybox-image "" busybox_image docker.io/library/busybox:latest --cmd sh) ;;
pause) dir=$(cached pause-image "" busybox_image localhost/pause:test --entrypoint '["/bin/sh", "-c", "sleep 2147483647 & wait"]') ;;
locker | writer) dir=$(cached "$1-image" "$(digest "test/cmd/$1")" program_image "$1") ;;
csi-provisioner | csi-resizer | csi-snapshotter | snapshot-controller)
	sidecars=$(scripts/tool.sh sidecars)
	dir=$(cached "$1-image" "" sidecar_image "$sidecars/bin/$1")
	;;
postgres)
	debian=$(scripts/tool.sh debian)
	dir=$(cached postgres-image "" postgres_image "$debian")
	;;
berth)
	sources=$(digest Dockerfile go.mod go.sum cmd internal pkg)
	dir=$(cached berth-image "$sources" berth_image "$(sed -n 's/^appVersion: //p' deploy/chart/Chart.yaml)")
	;;
root) dir=$(cached root-image "$(digest "$3")" root_image "$2" "$3") ;;
*) die "usage: $0 berth|busybox|pause|locker|writer|postgres|csi-provisioner|csi-resizer|csi-snapshotter|snapshot-controller" ;;
esac
echo "$dir/image.tar"
