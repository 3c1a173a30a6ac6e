"""index_assert.py item|cpu|launch|wait: looks up a token that is out of range, which fails an assert on the GPU.

The argument says which call meets the error. `wait` is like `item`, but first waits for a line on stdin.
"""

import sys
import time

import torch
from training import VOCABULARY, Trainer


def failing_step(trainer, tokens, how):
    with torch.no_grad():
        result = trainer.model[0](tokens)
    if how == "cpu":
        result.cpu()
    elif how == "launch":
        # Nothing here waits for the GPU, so it is a launch that returns the error.
        for _ in range(500):
            time.sleep(0.01)
            result.add_(1)
    else:
        result[0, 0].item()


trainer = Trainer()
trainer.step()
# A kernel is loaded at its first use, and loading it would meet the error before its launch could.
torch.zeros(32, 128, device="cuda").add_(1)
if sys.argv[1] == "wait":
    print("warmed up", flush=True)
    sys.stdin.readline()
trainer.step()
failing_step(trainer, torch.full((32,), VOCABULARY, dtype=torch.int64).cuda(), sys.argv[1])
