"""survey.py MODULE...: prints the versions of these modules and of the driver, and what a CUDA process maps."""

import importlib
import platform
import sys
import traceback
from pathlib import Path

from facts import fact

fact("linux", platform.release())
fact("python", platform.python_version())
# torch comes first, so that the CUDA libraries that are loaded are its own.
for name in sorted(sys.argv[1:], key=lambda name: name != "torch"):
    try:
        fact(name, importlib.import_module(name).__version__)
    except Exception:
        traceback.print_exc()
        fact(name, False)

torch = importlib.import_module("torch")
maps = Path("/proc/self/maps")
for path in {line.split()[-1] for line in maps.read_text().splitlines()}:
    if "/libcupti.so" in path:
        fact("libcupti", path)
fact("gpu", torch.cuda.get_device_name())
torch.ones(8, device="cuda").sum().item()

# trace-gpu tells which GPUs a process uses from these mappings and these files.
print("\n".join(line for line in maps.read_text().splitlines() if "/dev/nvidia" in line or "libcuda.so" in line))
for path in [*Path("/proc/driver/nvidia").glob("version"), *Path("/proc/driver/nvidia").glob("gpus/*/information")]:
    print(path, path.read_text(), sep="\n")
