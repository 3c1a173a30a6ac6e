#!/bin/bash
# Needs python3-torch. The child hangs and is sent SIGABRT by its parent; exit status 1.
set -eu
ulimit -c "${CORE_LIMIT:-0}"
here=$(cd "$(dirname "$0")" && pwd)
timeout -k 1 18 /usr/bin/python3 "$here/train.py"
