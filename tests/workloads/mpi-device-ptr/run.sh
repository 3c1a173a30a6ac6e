#!/bin/bash
# Needs libopenmpi-dev, openmpi-bin, iproute2. Rank 1 dies by SIGSEGV, mpirun kills rank 0; exit status 139.
set -eu
ulimit -c "${CORE_LIMIT:-0}"
here=$(cd "$(dirname "$0")" && pwd)
cache=${XDG_CACHE_HOME:-$HOME/.cache}/trace-gpu-tests/workloads/mpi-device-ptr
mkdir -p "$cache"
tmp=$(mktemp -d)
trap 'rm -rf "$tmp"' EXIT
[ "$cache/bcast" -nt "$here/bcast.c" ] || mpicc -O1 -g "$here/bcast.c" -o "$cache/bcast"
# mpirun always listens on 0.0.0.0, so it gets a network that has only loopback.
# shellcheck disable=SC2016  # the inner shell expands these
TMPDIR=$tmp HWLOC_COMPONENTS=-gl timeout -k 2 14 \
  unshare -rn sh -c 'PATH=$PATH:/usr/sbin; ip link set lo up && exec "$@"' sh \
  mpirun -n 2 --allow-run-as-root --oversubscribe --mca pml ob1 --mca btl self,vader \
  --mca btl_vader_backing_directory "$tmp" --mca oob_tcp_if_include lo "$cache/bcast"
