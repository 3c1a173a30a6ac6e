"""The two real jobs of benchmarks/whole_job.py: `loader SECONDS` and `crash`."""

import ctypes
import sys
import threading
import time

import torch


class Images:
    """Stands for decoding and augmenting a 3x224x224 image."""

    def __len__(self) -> int:
        return 2048

    def __getitem__(self, index: int) -> tuple[object, int]:
        image = torch.randint(0, 256, (3, 256, 256), dtype=torch.uint8)[:, 16:240, 16:240].flip(2).float()
        return (image - image.mean()) / image.std(), index


def load(seconds: float) -> None:
    loader = torch.utils.data.DataLoader(Images(), batch_size=32, num_workers=4, shuffle=True)
    print("ready", flush=True)
    input()
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        for images, _ in loader:
            images.mean()
    print("done", flush=True)
    input()


def crash() -> None:
    tensors = torch.ones(1 << 28)
    for _ in range(16):
        threading.Thread(target=time.sleep, args=(600,), daemon=True).start()
    time.sleep(0.5)
    print(time.monotonic(), len(tensors), flush=True)
    ctypes.string_at(8)


if sys.argv[1] == "loader":
    load(float(sys.argv[2]))
else:
    crash()
