#!/usr/bin/env bash
# test.sh ARG... is `go test` with a line for each test, the whole output of a failed run, and a list
# of what was skipped. A skip fails the run if BERTH_NO_SKIPS is set.
set -euo pipefail

log=$(mktemp)
trap 'rm -f "$log"' EXIT

# Go's cache of results cannot see the programs and disks that these tests use.
if ! go test -v -count=1 -timeout=40m "$@" 2>&1 | tee "$log" | sed --unbuffered --quiet -E '/^(--- (PASS|FAIL)|ok |FAIL|==> )/p'; then
	grep -Ev '^ *(=== (RUN|PAUSE)|--- PASS)' "$log"
	exit 1
fi

skipped=$(sed --quiet -E 's/^ *--- SKIP: ([^ ]+).*/\1/p' "$log")
[[ $skipped ]] || exit 0
echo "Left out$( ((EUID == 0)) || echo ', for want of root'):"
echo "$skipped" | paste --serial --delimiters ' ' | fmt --width 100 | sed 's/^/    /'
[[ ! ${BERTH_NO_SKIPS:-} ]]
