#!/bin/bash
# Needs gcc, libzstd1. Dies by SIGSEGV at a small program counter; exit status 139.
set -eu
ulimit -c "${CORE_LIMIT:-0}"
here=$(cd "$(dirname "$0")" && pwd)
tmp=$(mktemp -d)
trap 'rm -rf "$tmp"' EXIT
timeout -k 1 10 /usr/bin/python3 "$here/serve.py" "$(gcc -print-file-name=libzstd.so.1)" "$tmp/libcodec.so"
