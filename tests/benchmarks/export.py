#!/usr/bin/env python3
"""The time and memory of `trace-gpu export`, on made-up recordings. Needs a build and zstd, but no privileges.

The events have the fields and the sizes of a real trace's. Each recording ends in a crash, so that it is diagnosed too.

A mixed recording has equal shares of six kinds of event, and --mix times each kind alone. The export uses two threads.
`--events 300000 3000000 --instructions` shows whether the work grows linearly, whatever the machine's speed.
"""

import argparse
import itertools
import json
import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

TRACE_GPU = Path(__file__).resolve().parents[2] / "build/trace-gpu"
START = 8_000_000_000_000
TRAINER, WORKER = 1000, 1001


class Job:
    """Each method gives the events of one thing that a job does. `n` counts those things."""

    def __init__(self) -> None:
        self.now = START

    def event(self, kind: str, pid: int, tid: int, fields: str = "") -> str:
        line = f'{{"event":"{kind}","pid":{pid},"t":{self.now},"tid":{tid}{"," if fields else ""}{fields}}}\n'
        self.now += 20_000
        return line

    def origin(self, n: int) -> str:
        return (
            f'"origin":{{"creator":{TRAINER},"join_word":"0x7f6a57fff990","stack":{n + 1},'
            f'"stack_pointer":"0x7f6a57ffef70","started":{self.now},"thread_pointer":"0x7f6a57fff6c0"}}'
        )

    def fork(self, child: int, n: int) -> str:
        fields = f'"child":{child},"inner_pid":{child},"name":"python3",{self.origin(n)},"parent":{TRAINER}'
        return self.event("fork", TRAINER, TRAINER, fields + ',"parent_threads":1')

    def begin(self, rank: int) -> Iterator[str]:
        program = json.dumps({"arguments": ["python3", "train.py"], "job_id": "77", "rank": rank})
        yield self.event("process", TRAINER, TRAINER, f'"name":"python3","program":{program},"started":{START}')
        yield self.fork(WORKER, 0)

    def crash(self) -> Iterator[str]:
        fields = f'"access":"read","address":"0x8","code":1,"signal":11,"time":{self.now}'
        yield self.event("fault", TRAINER, TRAINER, fields)
        yield self.event("exit", TRAINER, TRAINER, '"name":"python3","wait_status":11')
        yield self.event("end", 0, 0, '"reason":"exit"')

    def threads(self, n: int) -> Iterator[str]:
        tid = 2000 + n % 2_000_000
        yield self.event("thread", TRAINER, tid, f'"name":"python3",{self.origin(n)}')
        yield self.event("thread-exit", TRAINER, tid)

    def processes(self, n: int) -> Iterator[str]:
        pid = 2_100_000 + n % 2_000_000
        yield self.fork(pid, n)
        yield self.event("exit", pid, pid, '"name":"python3","wait_status":0')

    def transfers(self, n: int) -> Iterator[str]:
        file = f'{{"inode":{n + 1},"kind":"shm","name":"/dev/shm/torch_1001_{n}","number":12}}'
        end = f'"end":{{"channel":"stream","files":[{file}],"id":{n + 1},"socket_inode":88213}}'
        yield self.event("fds-sent", WORKER, WORKER, end)
        yield self.event("fds-received", TRAINER, TRAINER, '"drop":"none",' + end)

    def signals(self, n: int) -> Iterator[str]:
        context = f'"context":{{"name":"python3","pid":{WORKER},"tid":{WORKER}}},"context_syscall":"kill"'
        yield self.event("signal", TRAINER, TRAINER, context + ',"fate":"queued","number":10,"to_process":true')
        yield self.event("signal-taken", TRAINER, TRAINER, '"fate":"handled","number":10')

    def mappings(self, n: int) -> Iterator[str]:
        start = 0x7F0000000000 + n % 4096 * 0x100000
        where = f'"range":{{"end":"{start + 0x100000:#x}","start":"{start:#x}"}}'
        yield self.event("map", TRAINER, TRAINER, f'"protection":"rw-p",{where}')
        yield self.event("unmap", TRAINER, TRAINER, f'"how":"munmap",{where},"stack":{n + 1}')

    def cuda(self, n: int) -> Iterator[str]:
        for name, verb in (("cuMemAllocAsync", "make"), ("cuMemFreeAsync", "destroy")):
            fields = (
                f'"address":"{0x7E0000000000 + n % 4096 * 0x200000:#x}","began":{self.now},"context":"0x55d0c0de0000",'
                f'"ended":{self.now + 9000},"kind":"device-memory","name":"{name}","progress":"returned","result":0,'
                f'"size":2097152,"stream":"{0x55D0C0DF0000 + n % 7 * 64:#x}","verb":"{verb}"'
            )
            yield self.event("cuda-call", TRAINER, TRAINER, fields)


Activity = Callable[[Job, int], Iterator[str]]
KINDS: list[Activity] = [Job.threads, Job.processes, Job.transfers, Job.signals, Job.mappings, Job.cuda]
MIXES = {"mixed": KINDS} | {kind.__name__: [kind] for kind in KINDS}


def record(path: Path, mix: str, events: int, rank: int = 0) -> None:
    job = Job()
    header = {"trace_gpu_recording": 1, "host": f"node{rank}", "started": START, "wall_clock_ns": 18 * 10**17}
    body = (line for n, kind in enumerate(itertools.cycle(MIXES[mix])) for line in kind(job, n))
    with subprocess.Popen(["zstd", "-qf", "-o", path], stdin=subprocess.PIPE, text=True) as zstd:
        assert zstd.stdin
        zstd.stdin.write(json.dumps(header) + "\n")
        zstd.stdin.writelines(itertools.chain(job.begin(rank), itertools.islice(body, events), job.crash()))


def export(files: list[Path], out: Path) -> tuple[float, float, float]:
    """Returns the seconds that it took, its seconds of CPU, and its peak resident memory in MB."""
    command = [str(word) for word in (TRACE_GPU, "export", *files, "-o", out)]
    began = time.monotonic()
    pid = os.posix_spawn(TRACE_GPU, command, os.environ)
    _, status, usage = os.wait4(pid, 0)
    if status != 0:
        raise SystemExit("the export failed")
    return time.monotonic() - began, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6


def count_instructions(files: list[Path], out: Path) -> int:
    """Unlike time, this does not depend on what else the machine is doing."""
    counts = out.with_name("counts")
    valgrind = ["valgrind", "-q", "--tool=cachegrind", "--cache-sim=no", f"--cachegrind-out-file={counts}"]
    subprocess.run([*valgrind, TRACE_GPU, "export", *files, "-o", out], check=True)
    return int(counts.read_text().split("summary:")[1])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, nargs="+", default=[1_000_000, 10_000_000], help="over all the hosts")
    parser.add_argument("--mix", nargs="+", choices=list(MIXES), default=["mixed"])
    parser.add_argument("--hosts", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--instructions", action="store_true", help="count them too, with valgrind, which is slow")
    options = parser.parse_args()

    print(f"{'mix':<10}{'hosts':>6}{'events':>12}{'median':>10}{'slowest':>10}{'CPU':>10}{'memory':>10}{'output':>10}")
    for mix, events in itertools.product(options.mix, options.events):
        with tempfile.TemporaryDirectory() as folder:
            files = [Path(folder, f"{rank}.tgpu") for rank in range(options.hosts)]
            for rank, file in enumerate(files):
                record(file, mix, events // options.hosts, rank)
            out = Path(folder, "out.pftrace")
            seconds, cpu, memory = zip(*(export(files, out) for _ in range(options.rounds)))
            print(
                f"{mix:<10}{options.hosts:>6}{events:>12,}{statistics.median(seconds):>8.2f} s{max(seconds):>8.2f} s"
                f"{statistics.median(cpu):>8.2f} s{max(memory):>7.0f} MB{out.stat().st_size / 1e6:>7.0f} MB",
                flush=True,
            )
            if options.instructions:
                print(f"  {count_instructions(files, out) / events:.0f} instructions an event", flush=True)


if __name__ == "__main__":
    main()
