"""Times a loop that is bound by launches, and one that is bound by the GPU. Each figure is the median of 7 rounds."""

import statistics
import time

import torch
from facts import fact


def microseconds_each(operation, count):
    rounds = []
    for _ in range(8):
        torch.cuda.synchronize()
        started = time.perf_counter()
        for _ in range(count):
            operation()
        torch.cuda.synchronize()
        rounds.append((time.perf_counter() - started) * 1e6 / count)
    # The first round loads the kernels and raises the clocks.
    return round(statistics.median(rounds[1:]), 3)


small = torch.zeros(16, device="cuda")
fact("launch_bound_us", microseconds_each(lambda: small.add_(1), 20_000))
matrix = torch.randn(8192, 8192, device="cuda", dtype=torch.float16)
product = torch.empty_like(matrix)
fact("gpu_bound_us", microseconds_each(lambda: torch.mm(matrix, matrix, out=product), 50))
