"""train.py FAULT: a small DDP job on gloo, whose last rank meets the fault at its tenth step.

The fault is `crash`, `exception`, `hang` or `early-exit`, or else `slow` or `none`, with which it trains until it is
ended. With `-when-told` after it, the fault waits until there is a file named `now`.
"""

import ctypes
import itertools
import os
import sys
import threading
import time

import torch
import torch.distributed as dist

cache_lock = threading.Lock()


def decode_image() -> None:
    ctypes.string_at(0)


def look_up_label(name: str) -> int:
    return {"cat": 0, "dog": 1}[name]


def evict_from_cache() -> None:
    with cache_lock:
        pass


def add_to_cache() -> None:
    with cache_lock:
        evict_from_cache()


def wait_for_shard() -> None:
    time.sleep(0.2)


def load_batch(fault: str) -> torch.Tensor:
    if fault == "slow":
        wait_for_shard()
    if fault == "crash":
        decode_image()
    if fault == "hang":
        add_to_cache()
    if fault == "early-exit":
        os._exit(0)
    return torch.full((8, 256), float(look_up_label("ferret" if fault == "exception" else "dog")))


def main() -> None:
    dist.init_process_group("gloo")
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(256, 256))
    is_last = dist.get_rank() == dist.get_world_size() - 1
    fault, waits, _ = sys.argv[1].partition("-when-told")
    for step in itertools.count():
        is_due = os.path.exists("now") if waits else step >= 10
        model(load_batch(fault if is_last and is_due else "none")).sum().backward()
        if step == 2:
            print("training", flush=True)
        time.sleep(0.05)


main()
