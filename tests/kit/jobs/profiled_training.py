"""A healthy job that starts torch.profiler after CUDA is in use, and counts the GPU events that it gets."""

import torch
from facts import fact
from torch.profiler import ProfilerActivity, profile
from training import Trainer

trainer = Trainer()
trainer.step()
with profile(activities=[ProfilerActivity.CPU, ProfilerActivity.CUDA]) as profiler:
    for _ in range(3):
        trainer.step()
fact("gpu_events", sum(event.device_type == torch.autograd.DeviceType.CUDA for event in profiler.events()))
trainer.step()
print("trained")
