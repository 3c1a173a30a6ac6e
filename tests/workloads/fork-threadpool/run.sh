#!/bin/bash
# Needs g++, llvm-14-dev, python3-torch. The DataLoader worker dies by SIGSEGV; exit status 1.
set -eu
ulimit -c "${CORE_LIMIT:-0}"
here=$(cd "$(dirname "$0")" && pwd)
tmp=$(mktemp -d)
trap 'rm -rf "$tmp"' EXIT
cache=${XDG_CACHE_HOME:-$HOME/.cache}/trace-gpu-tests/workloads/fork-threadpool
mkdir -p "$cache"
read -ra llvm <<<"$(llvm-config-14 --cxxflags --ldflags --libs | tr '\n' ' ')"
[ "$cache/libpool.so" -nt "$here/pool.cc" ] ||
  g++ -O2 -g -shared -fPIC "$here/pool.cc" "${llvm[@]}" -o "$cache/libpool.so"
ulimit -s 8192
TMPDIR=$tmp timeout -k 1 14 /usr/bin/python3 "$here/train.py" "$cache/libpool.so"
