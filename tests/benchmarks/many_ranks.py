#!/usr/bin/env python3
"""How the time and the memory of `trace-gpu report` grow with a hung job's ranks.

The recordings are made up: each host has eight copies of a rank of tests/golden/recordings/collective-mismatch.tgpu,
with its threads and stacks but without its mappings. The last rank is a copy of the one that differs.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from operator import itemgetter
from pathlib import Path
from typing import Any

from whole_job import TRACE_GPU

SAMPLE = Path(__file__).resolve().parents[1] / "golden/recordings/collective-mismatch.tgpu"
RANKS_A_HOST = 8


def renumbered(value: Any, ids: dict[int, int]) -> Any:
    if isinstance(value, dict):
        return {key: renumbered(each, ids) for key, each in value.items()}
    if isinstance(value, list):
        return [renumbered(each, ids) for each in value]
    return ids.get(value, value) if type(value) is int else value


def copy_of_rank(events: list[Any], pid: int, slot: int) -> list[Any]:
    own = [event for event in events if event.get("pid") == pid and event["event"] != "map"]
    tids = sorted({event["tid"] for event in own})
    return list(renumbered(own, {tid: 100_000 + 1000 * slot + i for i, tid in enumerate(tids)}))


def write_hosts(folder: Path, ranks: int) -> None:
    header, *events = map(json.loads, subprocess.check_output(["zstdcat", SAMPLE]).splitlines())
    incident = json.loads(subprocess.check_output([TRACE_GPU, "report", "--json", SAMPLE]))["incidents"][0]
    odd = incident["pid"]
    usual = next(e["pid"] for e in events if e.get("parent") == incident["parent_pid"] and e["pid"] != odd)
    stacks = [event for event in events if event["event"] == "stack"]
    copies = {(pid, slot): copy_of_rank(events, pid, slot) for pid in (usual, odd) for slot in range(RANKS_A_HOST)}
    for first in range(0, ranks, RANKS_A_HOST):
        lines = []
        for rank in range(first, first + RANKS_A_HOST):
            copy = copies[odd if rank == ranks - 1 else usual, rank - first]
            copy[0]["program"].update(rank=rank, job_id="run", placing={"source": "torchrun", "world_size": ranks})
            lines += copy
        lines = [{**header, "host": f"node{first}"}, *stacks, *sorted(lines, key=itemgetter("t")), events[-1]]
        text = "".join(json.dumps(line, separators=(",", ":")) + "\n" for line in lines)
        subprocess.run(["zstd", "-q1o", folder / f"node{first}.tgpu"], input=text.encode(), check=True)


def main() -> None:
    first_seconds = None
    for ranks in map(int, sys.argv[1:] or ("1024", "16384")):
        with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile("w+") as out:
            write_hosts(Path(folder), ranks)
            started = time.monotonic()
            usage = os.wait4(subprocess.Popen([TRACE_GPU, "report", folder], stdout=out).pid, 0)[2]
            seconds = time.monotonic() - started
            out.seek(0)
            report = out.read()
        assert "[collective-mismatch]" in report, report[:2000]
        first_seconds = first_seconds or seconds
        print(
            f"{ranks} ranks: {seconds:.2f} s ({seconds / first_seconds:.1f} times the first), "
            f"{usage.ru_maxrss // 1024} MiB, {len(report.splitlines())} lines"
        )


if __name__ == "__main__":
    main()
