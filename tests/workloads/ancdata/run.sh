#!/bin/bash
# Needs python3-torch. No fatal signal: a lost SCM_RIGHTS descriptor raises an exception; exit status 1.
set -eu
ulimit -c "${CORE_LIMIT:-0}"
here=$(cd "$(dirname "$0")" && pwd)
tmp=$(mktemp -d)
trap 'rm -rf "$tmp"' EXIT
TMPDIR=$tmp timeout -k 1 18 /usr/bin/python3 "$here/evaluate.py"
