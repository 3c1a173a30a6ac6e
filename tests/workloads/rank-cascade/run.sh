#!/bin/bash
# Needs python3-torch. Rank 1 dies by SIGSEGV, the others by a socket error or SIGTERM; exit status 1.
set -eu
ulimit -c "${CORE_LIMIT:-0}"
here=$(cd "$(dirname "$0")" && pwd)
tmp=$(mktemp -d)
trap 'rm -rf "$tmp"' EXIT
TMPDIR=$tmp GLOO_SOCKET_IFNAME=lo timeout -k 1 18 /usr/bin/python3 "$here/train.py" "$tmp/store"
