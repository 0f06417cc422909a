#!/usr/bin/env bash
# Runs a command with the race detector in every Go program that it builds, and fails if any of them reports a race.
#
# Usage: race.sh COMMAND [ARGUMENT...]
set -euo pipefail

# The control plane is not under test, so it is built before the flag is set.
KUBEBUILDER_ASSETS=$("$(dirname "$0")/control-plane.sh")
GOFLAGS="$(go env GOFLAGS) -race"
export KUBEBUILDER_ASSETS GOFLAGS
reports=$(mktemp -d)
trap 'rm -rf "$reports"' EXIT
# Reports go to files because tests kill their subprocesses, whose exit status then says nothing about races.
# By default each program also sleeps for a second as it exits, and the tests run many.
export GORACE="log_path='$reports/race' atexit_sleep_ms=0"

status=0
"$@" || status=$?
if compgen -G "$reports/race.*" >/dev/null; then
  cat "$reports"/race.* >&2
  echo "The race detector reported the data races above." >&2
  exit 1
fi
exit "$status"
