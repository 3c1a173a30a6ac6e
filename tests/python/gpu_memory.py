"""gpu_memory.py USERS HOW [MESSAGE]: runs out of memory on the double of libcuda.

USERS is what the double of NVML will say, as rows of "GPU PID GIBIBYTES". In it, SELF is this process, and
RANK1 a child.
"""

import ctypes
import os
import pathlib
import subprocess
import sys

cuda = ctypes.CDLL("libcuda.so.1")


class ResourceExhaustedError(Exception):
    """As TensorFlow's, it has no arguments."""


def quick_execute():
    raise ResourceExhaustedError()


def train_step(how):
    if how == "tensorflow":
        quick_execute()
    place, size = ctypes.byref(ctypes.c_void_p()), ctypes.c_size_t(20 << 30)
    if how == "device":
        cuda.cuMemAlloc_v2(place, size)
    if how == "pinned":
        cuda.cuMemHostAlloc(place, size, 0)
    raise RuntimeError(sys.argv[3])


input()
context = ctypes.c_void_p()
cuda.cuInit(0)
cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0)
cuda.cuCtxSetCurrent(context)
users = sys.argv[1].replace("SELF", str(os.getpid()))
if "RANK1" in users:
    rank = subprocess.Popen(["sleep", "1"], env={**os.environ, "RANK": "1"})
    users = users.replace("RANK1", str(rank.pid))
pathlib.Path(os.environ["NVML_DOUBLE_USERS"]).write_text(users)
train_step(sys.argv[2])
