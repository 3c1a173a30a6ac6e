#!/bin/bash
# Needs python3-torch, root, the cgroup v1 memory controller. The OOM killer picks the trainer, not
# the workers that grew; exit status 137.
set -eu
ulimit -c "${CORE_LIMIT:-0}"
here=$(cd "$(dirname "$0")" && pwd)
# A 640 MiB group nested in the current one, so that outer limits still apply.
mount=$(findmnt -n -t cgroup -O memory -o TARGET) || { echo "no cgroup v1 memory controller" >&2; exit 77; }
group=$mount$(sed -n 's/^[0-9]*:memory://p' /proc/self/cgroup)/trace-gpu-test-$$
mkdir "$group"
remove_group() {
  for _ in $(seq 20); do
    rmdir "$group" 2>/dev/null && return
    xargs -r kill -KILL <"$group/cgroup.procs" 2>/dev/null || true  # orphaned workers
    sleep 0.1
  done
}
trap remove_group EXIT
echo 640M > "$group/memory.limit_in_bytes"
echo 0 > "$group/memory.swappiness"
# shellcheck disable=SC2016  # the inner shell expands these
timeout -k 1 16 sh -c 'echo $$ > "$0/cgroup.procs" && exec "$@"' "$group" /usr/bin/python3 "$here/train.py"
