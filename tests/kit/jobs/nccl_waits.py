"""nccl_waits.py absent|timeout|busy: a rank whose peer never comes, one that its watchdog ends, and a healthy one."""

import datetime
import os
import signal
import sys
import time

import torch
import torch.distributed as dist
import torch.distributed.run


def absent() -> None:
    dist.init_process_group("nccl", store=dist.HashStore(), rank=0, world_size=2)
    signal.alarm(20)
    dist.all_reduce(torch.ones(1024, device="cuda"))


def timeout() -> None:
    if "TORCHELASTIC_RUN_ID" not in os.environ:
        torch.distributed.run.main(["--nproc-per-node=1", "--master-addr=127.0.0.1", __file__, "timeout"])
        return
    dist.init_process_group("nccl", timeout=datetime.timedelta(seconds=25))
    loss = torch.ones(1, device="cuda")
    dist.all_reduce(loss)
    torch.cuda._sleep(70_000_000_000)
    dist.all_reduce(loss)
    loss.item()


def busy() -> None:
    dist.init_process_group("nccl", store=dist.HashStore(), rank=0, world_size=1)
    loss = torch.ones(1, device="cuda")
    dist.all_reduce(loss)
    print("running", flush=True)
    end = time.monotonic() + 15
    while time.monotonic() < end:
        torch.cuda._sleep(400_000_000)
        dist.all_reduce(loss)
        loss.item()


{"absent": absent, "timeout": timeout, "busy": busy}[sys.argv[1]]()
