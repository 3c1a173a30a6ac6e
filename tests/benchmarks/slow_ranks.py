#!/usr/bin/env python3
"""How often a snapshot names the slow rank and its reason, and what the sampling costs the job, beside py-spy.

Needs root, scripts/test's build, `scripts/install-packages slow` and scripts/install-py-spy. One DDP job lives through
the whole run. Each trial gives it one cause on a random rank, or as a control none, or the same cause on every rank.

The targets are the right rank in 95% of the trials, the right reason in 85%, no false alarm, and a step of at most 1.01
times its length while it is sampled.
"""

import argparse
import contextlib
import json
import os
import random
import signal
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from hangs import PY_SPY
from whole_job import TRACE_GPU

JOB = Path(__file__).resolve().parents[1] / "slow/job.py"
# The finding that each cause should give, and a word that it must hold.
CAUSES = {
    "quota": ("cpu-throttled", "quota"),
    "affinity": ("cpu-affinity", "bound to"),
    "threads": ("too-many-threads", "busy threads"),
    "neighbour": ("cpu-neighbour", "sha1sum"),
    "collector": ("garbage-collection", "collector"),
    "gil": ("gil-contention", "compute"),
    "loader": ("slow-loader", "fetch_shard"),
    "faults": ("page-faults", "make_buffer"),
    "storage": ("slow-storage", "save_state"),
    "sleep": ("rank-sleeps", "wait_for_quota"),
    "work": ("more-work", "compute"),
}
CONTROLS = ["none 0", "none 0", "loader all", "sleep all", "work turns"]


def step_time(since: float) -> float:
    times = [began for began in map(float, Path("steps").read_text().split()) if began >= since]
    return (times[-1] - times[0]) / (len(times) - 1)


def bind(pid: int, cpus: set[int]) -> None:
    for thread in os.listdir(f"/proc/{pid}/task"):
        os.sched_setaffinity(int(thread), cpus)


@contextlib.contextmanager
def injected(cause: str, rank: str) -> Iterator[None]:
    pid = int(Path(f"pid.{rank}").read_text()) if rank.isdigit() else 0
    cpus = os.sched_getaffinity(0)
    with contextlib.ExitStack() as undo:
        Path("cause").write_text(f"{cause} {rank}")
        undo.callback(Path("cause").write_text, "none 0")
        if cause in ("affinity", "neighbour"):
            bind(pid, {max(cpus)})
            undo.callback(bind, pid, cpus)
        for _ in range(8 if cause == "neighbour" else 0):
            # The kernel may share a CPU among sessions first.
            command = ["taskset", "-c", str(max(cpus)), "sha1sum", "/dev/zero"]
            hog = undo.enter_context(subprocess.Popen(command, start_new_session=True))
            undo.callback(hog.kill)
        if cause == "quota":
            is_version_1 = Path("/sys/fs/cgroup/cpu/cpu.cfs_quota_us").exists()
            group = Path("/sys/fs/cgroup/cpu" if is_version_1 else "/sys/fs/cgroup", f"trace-gpu-benchmark-{pid}")
            group.mkdir()
            undo.callback(group.rmdir)
            (group / ("cpu.cfs_quota_us" if is_version_1 else "cpu.max")).write_text("12000")
            (group / "cgroup.procs").write_text(str(pid))
            undo.callback((group.parent / "cgroup.procs").write_text, str(pid))
        time.sleep(1)
        yield


def accuracy(job: int, trials: int, controls: int, seed: int) -> None:
    chance = random.Random(seed)
    began = time.monotonic()
    time.sleep(5)
    usual = step_time(began)
    plan = [f"{cause} {chance.randrange(3)}" for cause in (list(CAUSES) * trials)[:trials]]
    plan += (CONTROLS * controls)[:controls]
    chance.shuffle(plan)
    slowed = right_rank = right_reason = alarms = 0
    for trial in plan:
        cause, rank = trial.split()
        with injected(cause, rank):
            began = time.monotonic()
            report = subprocess.check_output([str(TRACE_GPU), "snapshot", "--json", "-p", str(job), "-o", "job.tgpu"])
            ratio = step_time(began) / usual
        incident = (json.loads(report)["incidents"] or [{"rank": None, "findings": [{"id": "none"}]}])[0]
        best = incident["findings"][0]
        print(f"  {trial:14} {ratio:4.1f}x  rank {incident['rank']}  {best['id']}", flush=True)
        if trial in CONTROLS:
            alarms += best["id"] != "none"
        elif ratio >= 1.3:
            slowed += 1
            right_rank += incident["rank"] == int(rank)
            finding, word = CAUSES[cause]
            right_reason += incident["rank"] == int(rank) and best["id"] == finding and word in json.dumps(best)
    print(f"{slowed} of {trials} were 1.3x slower or more: {right_rank} right ranks, {right_reason} right reasons")
    print(f"{alarms} false alarms in {controls} controls")


def cost(job: int, rounds: int) -> None:
    ranks = [Path(f"pid.{rank}").read_text() for rank in range(3)]
    tools = {
        "trace-gpu snapshot": [[str(TRACE_GPU), "snapshot", "-p", str(job), "-o", "job.tgpu"]],
        "py-spy record --native, 25 Hz": [
            [str(PY_SPY), "record", "--native", "-r", "25", "-d", "9", "-o", f"{pid}.svg", "-p", pid] for pid in ranks
        ],
    }
    ratios: dict[str, list[float]] = {name: [] for name in tools}
    for _ in range(rounds):
        began = time.monotonic()
        time.sleep(6)
        usual = step_time(began)
        for name, commands in tools.items():
            running = [subprocess.Popen(command, stdout=subprocess.DEVNULL) for command in commands]
            time.sleep(1.5)
            began = time.monotonic()
            time.sleep(7)
            ratios[name].append(step_time(began) / usual)
            if any([each.wait() for each in running]):
                raise SystemExit(f"{name} failed")
    for name, values in ratios.items():
        print(f"{name}: a step takes {statistics.median(values):.3f}x ({min(values):.3f} to {max(values):.3f})")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=44)
    parser.add_argument("--controls", type=int, default=20)
    parser.add_argument("--rounds", type=int, default=5, help="of the cost")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    # /tmp may be in memory, where a write never waits.
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
        os.chdir(folder)
        job = subprocess.Popen(["/usr/bin/python3", JOB], stdout=subprocess.PIPE, start_new_session=True)
        try:
            assert job.stdout
            job.stdout.readline()
            if options.rounds > 0:
                cost(job.pid, options.rounds)
            accuracy(job.pid, options.trials, options.controls, options.seed)
        finally:
            os.killpg(job.pid, signal.SIGKILL)


if __name__ == "__main__":
    main()
