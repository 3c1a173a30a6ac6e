"""Packs the evidence into one file that is small enough to bring back."""

from __future__ import annotations

import json
import tarfile
from pathlib import Path

from .case import Run

ARCHIVE = "gpu-kit.tar.gz"
# A failed assert prints a line for each GPU thread, and a core dump can be as large as the GPU's memory.
LARGEST_TEXT = 512 << 10
LARGEST_FILE = 8 << 20


def _limit_size(path: Path) -> None:
    size = path.stat().st_size
    if path.suffix == ".txt" and size > LARGEST_TEXT and path.name != "xids.txt":
        text, half = path.read_bytes(), LARGEST_TEXT // 2
        path.write_bytes(text[:half] + b"\n[%d bytes are left out]\n" % (size - 2 * half) + text[-half:])
    elif path.suffix not in (".txt", ".json", ".tgpu") and size > LARGEST_FILE:
        path.unlink()
        path.with_name(path.name + ".txt").write_text(f"It is left out, because it held {size} bytes.\n")


def write_archive(runs: list[Run], evidence: Path, out: Path) -> Path:
    fields = ("mode", "verdict", "why", "seconds", "status", "facts")
    results = [{"case": run.case.name, **{name: getattr(run, name) for name in fields}} for run in runs]
    (evidence / "results.json").write_text(json.dumps(results, indent=1) + "\n")
    with tarfile.open(out / ARCHIVE, "w:gz", compresslevel=6) as archive:
        for path in sorted(evidence.rglob("*")):
            if path.is_file():
                _limit_size(path)
        archive.add(evidence, "gpu-kit")
    return out / ARCHIVE
