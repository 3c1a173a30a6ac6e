#!/bin/bash
# Needs gcc and two cores. An OpenMP worker dies by SIGSEGV in unmapped code; exit status 139.
set -eu
ulimit -c "${CORE_LIMIT:-0}"
here=$(cd "$(dirname "$0")" && pwd)
cache=${XDG_CACHE_HOME:-$HOME/.cache}/trace-gpu-tests/workloads/dlclose-openmp
mkdir -p "$cache"
[ "$cache/libkernel.so" -nt "$here/kernel.c" ] ||
  gcc -O2 -g -fopenmp -shared -fPIC "$here/kernel.c" -o "$cache/libkernel.so"
OMP_WAIT_POLICY=active timeout -k 1 10 /usr/bin/python3 "$here/host.py" "$cache/libkernel.so"
