"""The job of the README's report. One of its ranks waits for ever for a shard, and the others wait for that rank.

    python serve.py &
    torchrun --nproc-per-node 4 train.py &
    sudo trace-gpu snapshot -p $!          # once it has stopped printing
"""

import itertools
from urllib.request import urlopen

import torch
import torch.distributed as dist


def fetch_shard(number: int) -> torch.Tensor:
    with urlopen(f"http://127.0.0.1:8700/{number}") as response:
        return torch.tensor(list(response.read()), dtype=torch.float32)


def train() -> None:
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(64, 1))
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-7)
    for number in itertools.count(dist.get_rank(), dist.get_world_size()):
        loss = model(fetch_shard(number)).square().mean()
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        print(f"shard {number}", flush=True)


dist.init_process_group("gloo")
train()
