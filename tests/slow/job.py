"""job.py: three ranks of a DDP job on gloo, which can be slowed down in many ways while it runs.

Each step, every rank reads the file `cause` in the current folder. It holds a cause and the rank that has it, as in
"collector 1". Each rank writes its pid to `pid.RANK`, and rank 0 adds the time of each step to `steps`. With RANK set,
this is one rank of a job that something else starts.
"""
import gc
import hashlib
import mmap
import os
import pathlib
import random
import socket
import subprocess
import sys
import threading
import time

if "RANK" not in os.environ:
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = str(free.getsockname()[1])
    place = {"WORLD_SIZE": "3", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": port, "GLOO_SOCKET_IFNAME": "lo"}
    ranks = [subprocess.Popen([sys.executable, __file__], env=os.environ | place | {"RANK": rank}) for rank in "012"]
    sys.exit(max(rank.wait() for rank in ranks))

os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"
import torch  # noqa: E402
import torch.distributed as dist  # noqa: E402

RANK = int(os.environ["RANK"])


def has(cause, step=0):
    words = pathlib.Path("cause").read_text().split() if os.path.exists("cause") else []
    return words[:1] == [cause] and words[1] in (str(RANK), "all", *(["turns"] if step % 3 == RANK else []))


def compute(seconds):
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        sum(range(200))


def serve(listener):
    while True:
        with listener.accept()[0] as client:
            time.sleep(0.2)
            client.sendall(b"x")


def fetch_shard(address):
    with socket.create_connection(address) as server:
        server.recv(1)


class Shards(torch.utils.data.IterableDataset):
    def __init__(self, address):
        self.address = address

    def __iter__(self):
        while True:
            if has("loader"):
                fetch_shard(self.address)
            yield [random.random() for _ in range(256)]


def parse_metrics():
    while True:
        compute(0.3) if has("gil") else time.sleep(0.3)


def hash_shards():
    block = bytes(4 << 20)
    while True:
        if has("threads") or has("affinity"):
            for _ in range(50):
                hashlib.sha256(block)
        else:
            time.sleep(0.5)


def augment():
    compute(0.06)


def make_buffer():
    with mmap.mmap(-1, 96 << 20) as buffer:
        buffer[::4096] = bytes(len(buffer) // 4096)


def save_state():
    end = time.monotonic() + 0.06
    with open(f"state.{RANK}", "wb", buffering=0) as file:
        while time.monotonic() < end:
            os.pwrite(file.fileno(), b"x", 0)
            os.fsync(file.fileno())


def wait_for_quota():
    time.sleep(0.06)


def train(model, loader):
    index = None
    for step, batch in enumerate(loader):
        began = time.monotonic()
        time.sleep(0.06)  # stands for the GPU's work
        compute(0.015)
        for _ in range(12):
            torch.ones(4).sum()
        index = (index or [[number] for number in range(1500000)]) if has("collector") else None
        for cause, act in [
            ("collector", gc.collect),
            ("work", augment),
            ("faults", make_buffer),
            ("storage", save_state),
            ("sleep", wait_for_quota),
        ]:
            if has(cause, step):
                act()
        model(torch.tensor(batch)).square().mean().backward()
        if RANK == 0:
            with open("steps", "a") as steps:
                print(began, file=steps)
        if RANK == 0 and step == 3:
            print("running", flush=True)


dist.init_process_group("gloo")
listener = socket.create_server(("127.0.0.1", 0))
batches = iter(torch.utils.data.DataLoader(Shards(listener.getsockname()), batch_size=None, num_workers=1))
for work in [lambda: serve(listener), parse_metrics] + [hash_shards] * 12:
    threading.Thread(target=work, daemon=True).start()
pathlib.Path(f"pid.{RANK}").write_text(str(os.getpid()))
train(torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(256, 256)), batches)
