"""forks_a_pool.py LIBRARY: the failure of the workload fork-threadpool, with no need of PyTorch or LLVM."""

import ctypes
import multiprocessing
import os
import sys
import threading

library = ctypes.CDLL(sys.argv[1])
library.context_create.restype = ctypes.c_void_p


def worker(context):
    # glibc keeps the stacks of the threads that stayed in the parent, and frees the surplus when another one ends.
    helper = threading.Thread(target=int)
    helper.start()
    helper.join()
    while len(os.listdir("/proc/self/task")) > 1:
        pass
    library.context_destroy(context)


input()
process = multiprocessing.get_context("fork").Process(target=worker, args=[ctypes.c_void_p(library.context_create(16))])
process.start()
process.join()
sys.exit(process.exitcode != 0)
