#!/usr/bin/env python3
"""What tracing costs a job, as ratios of traced to untraced time in one run. Needs root and scripts/test's build.

One worker process lives through the whole run. trace-gpu attaches to it and detaches again in each round, so both
sides of a ratio share an address space layout and a moment. While it is detached, no hook is loaded.
"""

import argparse
import json
import os
import signal
import statistics
import subprocess
from pathlib import Path

BUILD = Path(__file__).resolve().parents[2] / "build"

# Each count takes some 10 ms.
OPERATIONS = {
    "system-call": 50000,
    "page-fault": 4000,
    "socket-message": 6000,
    "descriptor": 3000,
    "thread": 500,
    "fork": 60,
    "survived-fault": 3000,
}
SAMPLES = 5


class Worker:
    def __init__(self) -> None:
        self.process = subprocess.Popen(
            [BUILD / "tests/programs/operations"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, bufsize=1
        )
        # On one CPU, a new thread's start does not wait for another CPU to wake, which would hide our cost.
        os.sched_setaffinity(self.process.pid, {max(os.sched_getaffinity(0))})

    def time(self, name: str) -> float:
        assert self.process.stdin and self.process.stdout
        self.process.stdin.write(f"{name} {OPERATIONS[name]}\n")
        return float(self.process.stdout.readline())

    def time_all(self, names: list[str]) -> dict[str, float]:
        return {name: statistics.median(self.time(name) for _ in range(SAMPLES)) for name in names}


def time_traced(worker: Worker, names: list[str], flags: list[str]) -> tuple[dict[str, float], int]:
    """Returns the times, and the number of events lost."""
    command = [str(BUILD / "trace-gpu"), "--json", "-p", str(worker.process.pid), *flags]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as tracer:
        assert tracer.stderr
        first_line = tracer.stderr.readline()
        if "tracing pid" not in first_line:
            raise SystemExit(first_line)
        times = worker.time_all(names)
        tracer.send_signal(signal.SIGINT)
        return times, json.loads(tracer.communicate()[0])["lost_events"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=15)
    parser.add_argument("--only", nargs="+", choices=list(OPERATIONS), default=list(OPERATIONS))
    parser.add_argument("--without", help="passed on to trace-gpu")
    options = parser.parse_args()

    worker = Worker()
    untraced = [worker.time_all(options.only)]
    traced = []
    lost = 0
    for _ in range(options.rounds):
        times, lost_now = time_traced(worker, options.only, ["--without", options.without] if options.without else [])
        traced.append(times)
        lost += lost_now
        untraced.append(worker.time_all(options.only))
    worker.process.communicate()

    print(f"{'operation':<16}{'untraced':>12}{'traced':>9}   quartiles of {options.rounds} rounds")
    for name in options.only:
        ratios = [2 * t[name] / (a[name] + b[name]) for t, a, b in zip(traced, untraced, untraced[1:])]
        low, median, high = statistics.quantiles(ratios, n=4)
        base = statistics.median(times[name] for times in untraced) / 1000
        print(f"{name:<16}{base:>9.2f} us{median:>8.2f}x   {low:.2f} to {high:.2f}")
    print(f"events lost: {lost}")


if __name__ == "__main__":
    main()
