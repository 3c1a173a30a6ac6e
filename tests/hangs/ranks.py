"""ranks.py CASE: three ranks of PyTorch on gloo that wait in one way. One prints "stuck" just before they do."""
import datetime
import os
import socket
import subprocess
import sys

import torch
import torch.distributed as dist
import torch.multiprocessing

WORLD = 3


def stuck():
    print("stuck", flush=True)


def log_loss(loss):
    stuck()
    dist.all_reduce(loss)


def extra_collective(rank):
    dist.all_reduce(torch.ones(4))
    if rank == 2:
        log_loss(torch.ones(4))
    dist.barrier()


def evaluates_alone(rank):
    """The forward pass of a DistributedDataParallel broadcasts its buffers."""

    def evaluate():
        stuck()
        model(torch.ones(2, 4))

    model = torch.nn.parallel.DistributedDataParallel(torch.nn.BatchNorm1d(4))
    model(torch.ones(2, 4)).sum().backward()
    if rank == 1:
        evaluate()
    dist.barrier()


def load_batch(rank):
    if rank == 1:
        stuck()
        raise MemoryError("batch 3 does not fit")
    return torch.ones(4)


def raises_then_waits(rank):
    everyone = dist.new_group()
    try:
        dist.all_reduce(load_batch(rank))
    finally:
        dist.barrier(everyone)


def fetch_shard():
    server = socket.create_server(("127.0.0.1", 0))  # It accepts in the kernel, and never replies.
    stuck()
    socket.create_connection(server.getsockname()).recv(1)


def stuck_in_loader(rank):
    def collate(batch):
        if rank == 1 and batch == [3]:
            fetch_shard()
        return torch.ones(4)

    for batch in torch.utils.data.DataLoader(
        range(8), num_workers=1, collate_fn=collate, multiprocessing_context="fork"
    ):
        dist.all_reduce(batch.clone())


def all_receive(rank):
    if rank == 0:
        stuck()
    dist.recv(torch.ones(4), (rank + 1) % WORLD)


def slow_rank(rank):
    if rank == 1:
        stuck()
        with open("/dev/zero", "rb") as samples:
            while True:
                sum(samples.read(1 << 16))
    dist.barrier()


def search_for_a_sample():
    stuck()
    tries = 0
    while tries >= 0:
        tries += 1


def stays_in_one_function(rank):
    if rank == 1:
        search_for_a_sample()
    dist.barrier()


def read_shard():
    os.mkfifo("shard-17")  # It stands in for a mount that does not answer.
    open("shard-17").close()


def times_out(rank):
    trainers = dist.new_group(timeout=datetime.timedelta(seconds=15))
    dist.barrier()
    if rank == 2:
        read_shard()
    dist.all_reduce(torch.ones(4), group=trainers)


def run(rank, case):
    if case == "joins_twice":
        stuck()
        dist.init_process_group("gloo", init_method=f"file://{os.getcwd()}/store", rank=max(rank, 1), world_size=WORLD)
    dist.init_process_group("gloo", init_method=f"file://{os.getcwd()}/store", rank=rank, world_size=WORLD)
    dist.barrier()
    globals()[case](rank)


def launch():
    """As torchrun does, it ends the other ranks once one has ended."""
    variables = [{"RANK": str(rank), "WORLD_SIZE": str(WORLD)} for rank in range(WORLD)]
    ranks = [subprocess.Popen([sys.executable, *sys.argv], env=os.environ | each) for each in variables]
    os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOWAIT)
    for rank in ranks:
        rank.terminate()
        rank.wait()
    sys.exit(1)


if __name__ == "__main__":
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    if "RANK" in os.environ:
        run(int(os.environ["RANK"]), sys.argv[1])
    elif "--variables" in sys.argv:
        launch()
    else:
        # These ranks have no variable that says which they are.
        torch.multiprocessing.start_processes(run, (sys.argv[1],), WORLD, start_method="fork")
