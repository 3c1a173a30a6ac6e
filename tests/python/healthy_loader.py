"""A DataLoader job with nothing wrong. With an argument it loads for ever, for the test to interrupt it."""

import sys

import torch

loader = torch.utils.data.DataLoader(torch.utils.data.TensorDataset(torch.ones(64, 8)), batch_size=4, num_workers=2)
print("ready", sum(len(batch[0]) for batch in loader), flush=True)
while len(sys.argv) > 1:
    list(loader)
