"""Crashes in the way that its argument names. It waits for a line first, so that the test decides when."""

import ctypes
import gc
import os
import sys
import threading
import time

holding_gil = ctypes.PyDLL(None)


def crash():
    holding_gil.strlen(None)


def deep(depth=3000):
    return crash() if depth == 0 else deep(depth - 1)


def with_a_thread_waiting_for_the_gil():
    def spin():
        while True:
            pass

    threading.Thread(target=spin, daemon=True).start()
    # Once this thread has the GIL back, the other waits a second before it asks for it.
    sys.setswitchinterval(1)
    time.sleep(0.01)
    holding_gil.usleep(200000)
    crash()


class Garbage:
    def __del__(self, strlen=holding_gil.strlen):
        strlen(None)


def collecting():
    garbage = Garbage()
    garbage.cycle = garbage
    del garbage
    gc.collect()


def finalizing():
    sys.kept = Garbage()


def forked():
    if os.fork() == 0:
        crash()
    os.wait()


def corrupt(value=None):
    """For 3.9, where f_back is the fourth word of a frame object."""
    frame = id(sys._getframe())
    ctypes.c_uint64.from_address(frame + 24).value = value or frame
    crash()


def dangling():
    corrupt(0x1000)


sys.setrecursionlimit(10000)
print("ready", flush=True)
sys.stdin.readline()
globals()[sys.argv[1]]()
