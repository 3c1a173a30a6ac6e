"""torch_double.py NAME: uses the doubles of libcuda, libcudart and a profiler as PyTorch uses the real ones."""

import ctypes
import os
import pathlib
import pickle
import sys
import time

cuda = ctypes.CDLL("libcuda.so.1")
runtime = ctypes.CDLL("libcudart.so.13")
runtime.cudaGetErrorString.restype = ctypes.c_char_p


def check(result):
    if result != 0:
        raise RuntimeError(runtime.cudaGetErrorString(result).decode())


def initialize():
    context = ctypes.c_void_p()
    check(cuda.cuInit(0))
    check(cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0))
    check(cuda.cuCtxSetCurrent(context))


def launch(name):
    module, kernel = ctypes.c_void_p(), ctypes.c_void_p()
    check(cuda.cuModuleLoadData(ctypes.byref(module), b""))
    check(cuda.cuModuleGetFunction(ctypes.byref(kernel), module, name))
    return cuda.cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, None, None, None)


def wait_for_probe():
    """PyTorch takes seconds to import, by when libcudart has been probed. This job has to wait for the breakpoint."""
    breakpoint = {"x86_64": b"\xcc", "aarch64": b"\xa0\x00\x20\xd4"}[os.uname().machine]
    while breakpoint not in ctypes.string_at(runtime.cudaGetErrorString, 5 * len(breakpoint)):
        time.sleep(0.005)


def import_profiler():
    return ctypes.CDLL(os.environ["PROFILER"])


def profile(profiler):
    profiler.start_profile(0)
    for _ in range(3):
        check(launch(b"embed"))
    print(profiler.profiled_gpu_events(), "GPU events")


def profile_late():
    profiler = import_profiler()
    initialize()
    profile(profiler)


def import_late():
    initialize()
    profile(import_profiler())


def profile_shared():
    profiler = import_profiler()
    profiler.start_profile(1)
    initialize()
    profile(profiler)


def read_loss():
    initialize()
    check(launch(b"bad_store"))
    check(cuda.cuMemcpyDtoHAsync_v2(ctypes.byref(ctypes.c_int()), None, 4, None))


def read_loss_when_told():
    input()
    read_loss()


def read_loss_once_probed():
    wait_for_probe()
    print("ready", flush=True)
    input()
    read_loss()


def end_once_probed():
    wait_for_probe()
    initialize()


def steps_for_a_checkpoint():
    def wait_for(name):
        while not os.path.exists(name):
            time.sleep(0.05)

    wait_for_probe()
    for step in (1, 2):
        wait_for(f"go-{step}")
        initialize()
        check(cuda.cuMemAlloc_v2(ctypes.byref(ctypes.c_void_p()), 4096))
        pickle.dumps(ValueError(sys.exc_info()))
        pathlib.Path("pid").write_text(str(os.getpid()))
        os.rename("pid", f"done-{step}")
    wait_for("go-3")
    wait_for_probe()
    read_loss()


def set_launch_blocking():
    os.environ["CUDA_LAUNCH_BLOCKING"] = "1"
    initialize()
    check(launch(b"embed"))
    check(launch(b"bad_store"))


def forked_worker():
    wait_for_probe()
    initialize()
    if os.fork() != 0:
        os.wait()
        return
    try:
        check(cuda.cuCtxGetDevice(ctypes.byref(ctypes.c_int())))
    except RuntimeError:
        os.abort()  # as when a tensor's destructor throws


globals()[sys.argv[1]]()
