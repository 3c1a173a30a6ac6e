#!/usr/bin/env python3
"""How soon one look at a hung job is ready, beside py-spy, and what watching a healthy job for hangs costs.

Needs root, scripts/test's build, `scripts/install-packages slow` and scripts/install-py-spy.

The cost of watching is the difference between two agents that follow the same job for 150 s, one of them with `--hangs
off`. The ranks share the cores, so the share is smaller where each has its own.
"""

import argparse
import os
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from agent import Agent, make_cgroup, start_in
from whole_job import TRACE_GPU, cpu_seconds, spread

PY_SPY = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"), "trace-gpu-tests/py-spy/bin/py-spy")
RANKS, THREADS = 8, 50

# Each rank has PyTorch loaded and 50 threads. The main one multiplies matrices if it is told to, and otherwise waits.
RANK = f"""
import sys, threading, torch
torch.set_num_threads(1)
for _ in range({THREADS - 1}):
    threading.Thread(target=threading.Event().wait, daemon=True).start()
print("ready", flush=True)
weights = torch.ones(256, 256)
for step in range(1 << 60 if sys.argv[1] == "works" else 0):
    weights @ weights
sys.stdin.read()
"""


def start_ranks(cgroup: Path, doing: str) -> "list[subprocess.Popen[bytes]]":
    ranks = [start_in(cgroup, "/usr/bin/python3", "-c", RANK, doing, RANK=str(rank)) for rank in range(RANKS)]
    for rank in ranks:
        assert rank.stdout
        rank.stdout.readline()
    return ranks


def seconds_for(commands: list[list[str]], at_once: bool) -> float:
    """Each command must print the frames of both kinds."""
    began = time.monotonic()
    with tempfile.TemporaryFile() as output:
        running = []
        for command in commands:
            running.append(subprocess.Popen(command, stdout=output))
            if not at_once:
                running[-1].wait()
        statuses = [each.wait() for each in running]
        took = time.monotonic() - began
        output.seek(0)
        printed = output.read()
    if any(statuses) or b"threading.py" not in printed or b"PyThread_acquire_lock" not in printed:
        raise SystemExit(f"{commands[0][0]} gave no stacks")
    return took


def look(ranks: "list[subprocess.Popen[bytes]]") -> None:
    ours = [[TRACE_GPU, "snapshot", "-d", "0", "--json", "-p", ",".join(str(rank.pid) for rank in ranks)]]
    theirs = [[str(PY_SPY), "dump", "--native", "-p", str(rank.pid)] for rank in ranks]
    rounds = [(seconds_for(ours, False), seconds_for(theirs, False), seconds_for(theirs, True)) for _ in range(5)]
    snapshot, in_turn, together = ([each[column] for each in rounds] for column in range(3))
    print(f"one look at {RANKS} ranks of {THREADS} threads: {spread(snapshot, 's')}")
    for title, times in (("one rank after another", in_turn), ("all ranks at once", together)):
        ratio = statistics.median(snapshot) / statistics.median(times)
        print(f"  py-spy dump --native, {title}: {spread(times, 's')}; ratio {ratio:.2f}")


def watch(cgroup: Path, ranks: "list[subprocess.Popen[bytes]]", seconds: int) -> None:
    """Two agents follow the same job, and only one of them watches it for hangs."""
    with tempfile.TemporaryDirectory() as first, tempfile.TemporaryDirectory() as second:
        agents = [Agent(cgroup, first), Agent(cgroup, second, "--hangs", "off")]
        try:
            time.sleep(10)
            before = [sum(cpu_seconds(rank.pid) for rank in ranks), *(agent.cpu() for agent in agents)]
            time.sleep(seconds)
            after = [sum(cpu_seconds(rank.pid) for rank in ranks), *(agent.cpu() for agent in agents)]
        finally:
            for agent in agents:
                agent.process.terminate()
                agent.process.wait()
    job, watching, plain = (end - start for start, end in zip(before, after))
    print(f"watching {RANKS} busy ranks for {seconds} s, in which they used {job:.0f} s of CPU:")
    print(f"  the agent used {watching:.3f} s, and {plain:.3f} s with --hangs off: {(watching - plain) / job:.3%} more")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=["look", "watch"], default=["look", "watch"])
    parser.add_argument("--seconds", type=int, default=150, help="of watching; a busy job gets a look every 75 s")
    options = parser.parse_args()
    for name in options.only:
        cgroup = make_cgroup()
        ranks = start_ranks(cgroup, "works" if name == "watch" else "waits")
        try:
            look(ranks) if name == "look" else watch(cgroup, ranks, options.seconds)
        finally:
            for rank in ranks:
                rank.kill()
                rank.communicate()
            cgroup.rmdir()


if __name__ == "__main__":
    main()
