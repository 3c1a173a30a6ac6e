#!/bin/bash
# Needs python3-torch. Dies by SIGSEGV on a thread's guard page; exit status 139.
set -eu
ulimit -c "${CORE_LIMIT:-0}"
here=$(cd "$(dirname "$0")" && pwd)
ulimit -s 8192
# faulthandler prints nothing: only the main thread has a signal stack.
timeout -k 1 18 /usr/bin/python3 -X faulthandler "$here/train.py"
