"""triton_fault.py eager|graph|past-the-end: a Triton kernel stores to an illegal address, among innocent kernels."""

import sys

import torch
import triton
import triton.language as tl

# The allocator gives a tensor of this size an allocation of its own, with nothing to spare.
ELEMENTS = (50 << 20) // 4
FAR_AWAY = 1 << 36


# The offset is read from memory, so that one compiled kernel, and one captured graph, can be made to go wrong.
@triton.jit
def store_at_offset(out, offset, BLOCK: tl.constexpr):
    places = tl.load(offset) + tl.arange(0, BLOCK)
    tl.store(out + places, tl.full((BLOCK,), 1.0, tl.float32))


def step(out, offset, other):
    for _ in range(200):
        other.add_(1)
    store_at_offset[(1,)](out, offset, BLOCK=128)
    for _ in range(3):
        other.mul_(0.5)


def failing_step(work, other):
    work()
    other[0].item()


def main(how):
    other = torch.zeros(1024, device="cuda")
    offset = torch.zeros(1, dtype=torch.int64, device="cuda")
    out = torch.empty(ELEMENTS, dtype=torch.float32, device="cuda")
    step(out, offset, other)
    torch.cuda.synchronize()
    if how == "graph":
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            step(out, offset, other)
        graph.replay()
    offset.fill_(ELEMENTS if how == "past-the-end" else FAR_AWAY)
    torch.cuda.synchronize()
    failing_step(graph.replay if how == "graph" else lambda: step(out, offset, other), other)
    print("the store did not fault: something is mapped at that address")


main(sys.argv[1])
