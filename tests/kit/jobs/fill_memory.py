"""fill_memory.py SHARE [hold]: allocates this share of the GPU's memory. With `hold`, it keeps that until it
is ended."""

import sys

import torch

size = int(torch.cuda.get_device_properties(0).total_memory * float(sys.argv[1]))
memory = torch.empty(size, dtype=torch.uint8, device="cuda")
if sys.argv[2:] == ["hold"]:
    print("ready", flush=True)
    input()
