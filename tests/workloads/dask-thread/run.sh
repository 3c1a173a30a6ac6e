#!/bin/bash
# Needs python3-torch, python3-distributed. The worker dies by SIGSEGV and is restarted; exit status 0.
set -eu
ulimit -c "${CORE_LIMIT:-0}"
here=$(cd "$(dirname "$0")" && pwd)
tmp=$(mktemp -d)
trap 'rm -rf "$tmp"' EXIT
export PYTHONFAULTHANDLER=1 PYTHONDONTWRITEBYTECODE=1 DASK_TEMPORARY_DIRECTORY=$tmp
export DASK_DISTRIBUTED__SCHEDULER__ALLOWED_FAILURES=0
timeout -k 1 18 /usr/bin/python3 "$here/grid.py"
