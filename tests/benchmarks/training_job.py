"""training_job.py FOLDER: two ranks of DDP, each with two loader workers that read small files, and checkpoints.

It prints a line at each checkpoint, and runs until it is killed.
"""

import os
import sys
import time
from pathlib import Path

import numpy
import torch
import torch.distributed as dist
import torch.multiprocessing

FILES = 4000


class Samples(torch.utils.data.Dataset):
    def __len__(self) -> int:
        return FILES

    def __getitem__(self, index: int) -> torch.Tensor:
        pixels = numpy.frombuffer(Path(sys.argv[1], str(index)).read_bytes(), numpy.uint8)
        return torch.from_numpy(pixels.astype(numpy.float32) / 255).view(3, 64, 64)


def train(rank: int) -> None:
    folder = Path(sys.argv[1])
    dist.init_process_group("gloo", init_method=f"file://{folder}/store", rank=rank, world_size=2)
    layers = torch.nn.Conv2d(3, 16, 3), torch.nn.ReLU(), torch.nn.Conv2d(16, 16, 3, 2), torch.nn.Flatten()
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Sequential(*layers, torch.nn.Linear(14400, 10)))
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-4)
    loader = torch.utils.data.DataLoader(Samples(), 32, True, num_workers=2, multiprocessing_context="fork")
    while True:
        for step, batch in enumerate(loader):
            optimizer.zero_grad()
            model(batch).square().mean().backward()
            optimizer.step()
            if step % 50 == 0:
                torch.save(model.state_dict(), folder / f"{rank}.tmp")
                os.rename(folder / f"{rank}.tmp", folder / f"{rank}.pt")
                print("checkpoint", flush=True)


if __name__ == "__main__":
    long_ago = time.time() - 3600
    for index in range(FILES):
        Path(sys.argv[1], str(index)).write_bytes(os.urandom(3 * 64 * 64))
        os.utime(Path(sys.argv[1], str(index)), (long_ago, long_ago))
    torch.multiprocessing.start_processes(train, nprocs=2, start_method="fork")
