"""A dataset lives on the GPU, and a DataLoader forks a worker that reads it."""

import torch
from torch.utils.data import DataLoader, TensorDataset

dataset = TensorDataset(torch.ones(64, 16, device="cuda"))
for (batch,) in DataLoader(dataset, batch_size=8, num_workers=1, multiprocessing_context="fork", timeout=20):
    print(batch.sum().item())
