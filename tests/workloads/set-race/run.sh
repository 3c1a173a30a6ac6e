#!/bin/bash
# Needs g++ and two cores. Dies by SIGSEGV inside std::_Hashtable; exit status 139.
set -eu
ulimit -c "${CORE_LIMIT:-0}"
here=$(cd "$(dirname "$0")" && pwd)
cache=${XDG_CACHE_HOME:-$HOME/.cache}/trace-gpu-tests/workloads/set-race
mkdir -p "$cache"
[ "$cache/engine" -nt "$here/engine.cc" ] ||
  g++ -std=c++17 -O2 -g -pthread "$here/engine.cc" -o "$cache/engine"
timeout -k 1 10 "$cache/engine"
