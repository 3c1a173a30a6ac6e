"""torch_job.py healthy|profiled|assert: a few training steps on a GPU, for the tests that need one."""
import contextlib
import sys

import torch

model = torch.nn.Sequential(torch.nn.Embedding(100, 64), torch.nn.Linear(64, 1)).cuda()
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
with torch.profiler.profile() if sys.argv[1] == "profiled" else contextlib.nullcontext():
    for step in range(20):
        out_of_range = sys.argv[1] == "assert" and step == 10
        optimizer.zero_grad()
        model(torch.full((8,), 1000 if out_of_range else step, device="cuda")).sum().backward()
        optimizer.step()
        torch.cuda.synchronize()
print("trained")
