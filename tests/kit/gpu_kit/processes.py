"""Starts programs so that they, and all that they start, can be ended on time."""

from __future__ import annotations

import os
import signal
import subprocess
import threading
import time
from pathlib import Path
from typing import Callable, Sequence

# Set when the kit is asked to stop. Every wait then acts as if its time were up.
stopping = threading.Event()

GRACE_SECONDS = 4


def wait_until(condition: Callable[[], bool], deadline: float, interruptible: bool = True) -> bool:
    while not condition():
        if time.monotonic() >= deadline or (interruptible and stopping.is_set()):
            return False
        time.sleep(0.02)
    return True


class Group:
    """A program in a process group of its own. Leaving the `with` block kills the group, and so its GPU kernels.

    Output goes to a file, so that a process which outlives the program cannot keep a reader waiting.
    """

    def __init__(
        self, command: Sequence[str | Path], environment: dict[str, str], log: Path, errors: Path | None = None
    ):
        self._log = log
        with open(log, "ab") as out, open(errors or log, "ab") as err:
            self._process = subprocess.Popen(
                command,
                env=environment,
                cwd=log.parent,
                stdin=subprocess.PIPE,
                stdout=out,
                stderr=err,
                bufsize=0,
                start_new_session=True,
            )
        self.pid = self._process.pid

    def __enter__(self) -> Group:
        return self

    def __exit__(self, *_: object) -> None:
        os.killpg(self.pid, signal.SIGKILL)
        # A process that is stuck in the driver cannot be killed, and must not hold up the other cases.
        wait_until(lambda: self._process.poll() is not None, time.monotonic() + GRACE_SECONDS, interruptible=False)
        if self._process.stdin:
            self._process.stdin.close()

    def status(self) -> int | None:
        """As a shell gives it. The program is not reaped yet, so its id cannot pass to another process group."""
        ended = os.waitid(os.P_PID, self.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT)
        if ended is None:
            return None
        return ended.si_status if ended.si_code == os.CLD_EXITED else 128 + ended.si_status

    def finish(self, deadline: float) -> int | None:
        """Returns None if it ran out of time. It is then asked to end, which lets a tracer save its recording."""
        if wait_until(lambda: self.status() is not None, deadline):
            return self.status()
        os.killpg(self.pid, signal.SIGTERM)
        wait_until(lambda: self.status() is not None, time.monotonic() + GRACE_SECONDS, interruptible=False)
        return None

    def wait_for(self, words: str, deadline: float) -> bool:
        wait_until(lambda: words in read_text(self._log) or self.status() is not None, deadline)
        return words in read_text(self._log)

    def press_enter(self) -> None:
        if self._process.stdin:
            self._process.stdin.write(b"\n")


def run_to_end(
    command: Sequence[str | Path], environment: dict[str, str], log: Path, deadline: float, errors: Path | None = None
) -> int | None:
    with Group(command, environment, log, errors) as group:
        return group.finish(deadline)


def read_text(path: Path) -> str:
    return path.read_text(errors="replace")
