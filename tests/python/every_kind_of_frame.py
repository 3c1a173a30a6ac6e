"""Each thread stops under another kind of frame, and then the main one crashes. faulthandler prints them all."""

import asyncio
import ctypes
import faulthandler
import os
import sys
import threading
import time

forever = threading.Lock()
forever.acquire()
parked = []


def park():
    parked.append(threading.get_native_id())
    forever.acquire()


def generator():
    yield 1
    yield park()


def in_generator():
    return [item for item in generator()]


async def inner_coroutine():
    await asyncio.sleep(0)
    park()


async def outer_coroutine():
    await inner_coroutine()


def in_coroutine():
    asyncio.run(outer_coroutine())


def recurse(depth):
    return park() if depth == 0 else recurse(depth - 1) + 1


class Model:
    def __init__(self):
        self.result = sorted(
            [2, 1],
            key=self.rank,
        )

    def rank(self, item):
        try:
            raise ValueError(item)
        except ValueError:
            park()


def far_into_a_function():
    source = "def étape_训练_𠀀():\n" + "    x = len([1, 2]) + 1\n\n" * 700 + "    park()\nétape_训练_𠀀()\n"
    exec(compile(source, "/données/" + "深" * 100 + "/модель.py", "exec"), {"park": park})


def waits_for_ever(tid):
    """Whether it is in a futex wait with no timeout. A wait for the GIL has one."""
    with open(f"/proc/self/task/{tid}/syscall") as file:
        words = file.read().split()
    return words[0] == {"x86_64": "202", "aarch64": "98"}[os.uname().machine] and words[4] == "0x0"


def compare(first, second):
    return ctypes.string_at(0)


def crash_in_callback():
    callback = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p)(compare)
    ctypes.CDLL(None).qsort((ctypes.c_int * 2)(2, 1), 2, 4, callback)


sys.stdin.readline()
faulthandler.enable(sys.stdout)
targets = [in_generator, in_coroutine, lambda: recurse(60), Model, far_into_a_function]
for target in targets:
    threading.Thread(target=target, daemon=True).start()
while len(parked) < len(targets) or not all(waits_for_ever(tid) for tid in parked):
    time.sleep(0.01)
crash_in_callback()
