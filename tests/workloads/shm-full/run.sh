#!/bin/bash
# Needs python3-torch, user namespaces. The DataLoader worker dies by SIGBUS; exit status 1.
set -eu
ulimit -c "${CORE_LIMIT:-0}"
here=$(cd "$(dirname "$0")" && pwd)
tmp=$(mktemp -d)
trap 'rm -rf "$tmp"' EXIT
# The 16 MiB /dev/shm exists only in this mount namespace.
TMPDIR=$tmp timeout -k 1 18 unshare -rm sh -c 'mount -t tmpfs -o size=16m shm /dev/shm && exec "$@"' sh \
  /usr/bin/python3 "$here/train.py"
