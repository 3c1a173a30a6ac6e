"""A small model whose step launches a few hundred kernels, as a real one does."""

import torch

VOCABULARY = 1000


class Trainer:
    def __init__(self):
        layers = [layer for _ in range(24) for layer in (torch.nn.Linear(128, 128), torch.nn.ReLU())]
        self.model = torch.nn.Sequential(torch.nn.Embedding(VOCABULARY, 128), *layers).cuda()
        self.optimizer = torch.optim.SGD(self.model.parameters(), lr=0.01, foreach=False)
        self.tokens = torch.arange(32).cuda()

    def step(self):
        self.optimizer.zero_grad()
        loss = self.model(self.tokens).square().mean()
        loss.backward()
        self.optimizer.step()
        return loss.item()
