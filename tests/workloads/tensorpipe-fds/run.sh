#!/bin/bash
# Needs g++, libtensorpipe-dev. The server dies by SIGSEGV at address 0x10; exit status 139.
# BUILD=debug uses Debian's library unchanged: same cause, but SIGABRT.
set -eu
ulimit -c "${CORE_LIMIT:-0}"
here=$(cd "$(dirname "$0")" && pwd)
cache=${XDG_CACHE_HOME:-$HOME/.cache}/trace-gpu-tests/workloads/tensorpipe-fds
mkdir -p "$cache"
build=${BUILD:-release}
sources=("$here/mesh.cc")
[ "$build" = debug ] || sources+=("$here/release.cc")
[ "$cache/mesh-$build" -nt "$here/mesh.cc" ] ||
  g++ -std=c++17 -O1 -g "${sources[@]}" -ltensorpipe -pthread -o "$cache/mesh-$build"
timeout -k 1 10 "$cache/mesh-$build" "${SPARE_FDS:-52}"
