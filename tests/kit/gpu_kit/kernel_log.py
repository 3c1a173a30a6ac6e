"""Keeps the lines that NVIDIA's drivers log while the kit runs, whether or not trace-gpu understood them."""

from __future__ import annotations

import os
import threading
from pathlib import Path

MOST_LINES = 50_000


class DriverLines:
    def __init__(self, copy: Path, log: str = "/dev/kmsg") -> None:
        self._copy = copy
        self._lock = threading.Lock()
        self._room = MOST_LINES
        self._log: int | None = None
        copy.touch()
        try:
            log_file = os.open(log, os.O_RDONLY | os.O_NONBLOCK)
            os.lseek(log_file, 0, os.SEEK_END)
            self._log = log_file
        except OSError as error:
            copy.write_text(f"cannot read {log}: {error.strerror}\n")

    def collect(self) -> None:
        """The kernel's buffer is small, so this is called after every run."""
        with self._lock, open(self._copy, "ab") as copy:
            while self._log is not None and self._room > 0:
                try:
                    records = os.read(self._log, 8192)
                except BrokenPipeError:  # the kernel has overwritten lines that we had not read
                    continue
                except OSError:
                    return
                if not records:
                    return
                lines = [line for line in records.splitlines(True) if b"NVRM" in line or b"SXid" in line]
                copy.writelines(lines)
                self._room -= len(lines)
