#!/usr/bin/env bash
# build-image.sh TAG [OPTION...] builds the Dockerfile with the first builder that works here.
set -euo pipefail
cd "$(dirname "$0")/.."

for builder in docker podman buildah; do
	# Docker's client is often there without an engine, or without the BuildKit that the Dockerfile needs.
	[[ $builder != docker ]] || docker buildx version >/dev/null 2>&1 || continue
	if "$builder" info >/dev/null 2>&1; then
		set -x
		exec "$builder" build --tag "$@" .
	fi
done
echo "Building the image needs Docker with buildx, Podman or buildah, and none of them answers." >&2
exit 1
