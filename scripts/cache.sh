# shellcheck shell=bash
# The cache of downloaded and built things, shared by every checkout. Sourced by tool.sh and image.sh.
set -euo pipefail
shopt -s inherit_errexit

cd "$(dirname "${BASH_SOURCE[0]}")/.."
cache=${XDG_CACHE_HOME:-$HOME/.cache}/berth
export CGO_ENABLED=0

say() { echo "==> $*" >&2; }
die() {
	echo "$*" >&2
	exit 1
}

# digest PATH... prints one checksum of the files under the paths.
digest() {
	find "$@" -type f ! -name '*_test.go' -print0 | LC_ALL=C sort --zero-terminated | xargs --null sha256sum | sha256sum
}

# cached NAME KEY FUNCTION [ARG...] prints the directory that `FUNCTION DIRECTORY ARG...` fills. It
# calls the function once for each key, each list of arguments and each version of the function.
cached() {
	local name=$1 key=$2 fill=$3 dir
	shift 3
	dir=$cache/$name/$({ echo "$key" "$@" && declare -f "$fill"; } | sha256sum | cut -c1-16)
	mkdir -p "$cache/$name"
	(
		flock 9
		if [[ ! -e $dir.done ]]; then
			rm -rf --one-file-system "$dir"
			mkdir "$dir"
			"$fill" "$dir" "$@" >&2 9>&-
		fi
		touch "$dir.done"
		# Entries that nothing has asked for in three days are from older sources.
		find "$cache/$name" -maxdepth 1 -name '*.done' -mtime +2 | while read -r stale; do
			rm -rf --one-file-system "$stale" "${stale%.done}"
		done
	) 9>"$cache/$name/lock"
	echo "$dir"
}
