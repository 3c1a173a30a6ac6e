#!/usr/bin/env python3
"""What tracing costs a job, as ratios of traced to untraced time in one run.

Needs root, scripts/test's build and `scripts/install-packages benchmark`. One worker process lives through the whole
run. In each round each tracer attaches to it and detaches again, so both sides of a ratio share an address space layout
and a moment. While none is attached, no hook is loaded.

The worker is pinned to one CPU. In a round, each operation is timed five times for about 10 ms, and the round's ratio
is its median over the mean of the untraced medians just before and after. The collector runs on the other CPU, and its
own time is not counted. The empty hooks sit on the same tracepoints, with perf reporting only the mappings of code.
bpftrace prints the same events (same_events.bt), with no stacks. strace runs with --seccomp-bpf, and starts a worker of
its own. `--without direct-reads` shows the cost on kernels before 6.2.

Why the missed targets are missed, from perf samples of the traced worker:
- A system call passes sys_exit where the kernel refuses fexit. An empty program there costs as much as ours.
- The tracepoint that shows munmap fires whenever any process locks its address space (9% of the time), another shows a
  refused mmap (2%), and perf's record of each mapping takes most of the rest. None can be limited to the traced
  processes, so a bystander pays as much. Smaller records would not reach its target, as the empty hooks show, and a
  report could then not say what had been at a freed address.
- A descriptor spends 30% in three hooks, of which seven reads of the job's memory take 8% and describing the file at
  both ends 5%. Each is needed to pair a send with its receipt, or to tell that the kernel dropped it.
- A plain message spends 14% in the same tracepoints, two of which also fire for TCP and UDP. So the target that no
  program of ours runs there is missed. fentry could watch __scm_send, which only a message with control data passes,
  but that returns before the message is queued, and cannot tell whether or why the send failed.
- Starting a program spends 4% waking the collector, at the exec so that it reaches the program's files in time, and at
  the exit so that it lets go of them. Its mappings take most of the rest.
"""

import argparse
import json
import os
import signal
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

HERE = Path(__file__).resolve().parent
BUILD = HERE.parents[1] / "build"
PROGRAM = os.environ.get("TRACE_GPU_PROGRAM", BUILD / "trace-gpu")
PROGRAMS = BUILD / "tests/programs"
Times = dict[str, float]

# Each count takes some 10 ms.
OPERATIONS = {
    "system-call": 50000,
    "page-fault": 4000,
    "mmap": 5000,
    "mprotect": 5000,
    "tcp-message": 2000,
    "socket-message": 6000,
    "descriptor": 3000,
    "thread": 500,
    "fork": 60,
    "exec": 20,
    "survived-fault": 3000,
}
SAMPLES = 5


class Worker:
    def __init__(self, names: list[str], wrapper: list[str], scale: int = 1) -> None:
        self.counts = {name: OPERATIONS[name] // scale for name in names}
        # On one CPU, a new thread's start does not wait for another CPU to wake, which would hide our cost.
        command = [*wrapper, "taskset", "-c", str(max(os.sched_getaffinity(0))), str(PROGRAMS / "operations")]
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, bufsize=1)

    def time(self, name: str) -> float:
        assert self.process.stdin and self.process.stdout
        self.process.stdin.write(f"{name} {self.counts[name]}\n")
        return float(self.process.stdout.readline())

    def time_all(self) -> Times:
        return {name: statistics.median(self.time(name) for _ in range(SAMPLES)) for name in self.counts}


def time_under(worker: Worker, command: list[str], greeting: str) -> tuple[Times, str]:
    """Returns the times, and all that the tracer printed."""
    with tempfile.NamedTemporaryFile() as output, subprocess.Popen(command, stdout=output, stderr=output) as tracer:
        while greeting not in Path(output.name).read_text():
            if tracer.poll() is not None:
                raise SystemExit(Path(output.name).read_text())
            time.sleep(0.02)
        times = worker.time_all()
        tracer.send_signal(signal.SIGINT)
        tracer.wait()
        return times, Path(output.name).read_text()


class Tracers:
    def __init__(self, worker: Worker, without: str | None) -> None:
        self.worker = worker
        self.pid = str(worker.process.pid)
        self.flags = ["--without", without] if without else []
        self.lost = 0

    def trace_gpu(self, pid: str | None = None) -> Times:
        command = [str(PROGRAM), "--json", "-p", pid or self.pid, *self.flags]
        times, printed = time_under(self.worker, command, "tracing pid")
        self.lost += json.loads(printed[printed.index("{") :])["lost_events"]
        return times

    def bystander(self) -> Times:
        """The worker is not traced, while another process is."""
        with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as idle:
            return self.trace_gpu(str(idle.pid))

    def empty_hooks(self) -> Times:
        """Programs that return at once, on the tracepoints that these operations pass: the floor under our cost."""
        hooks = ["sock_send_length", "skb_copy_datagram_iovec", "sock_recv_length", "mmap_lock_acquire_returned"]
        hooks += ["vm_unmapped_area", "sched_process_fork", "sched_process_exec", "sched_process_exit", "sys_exit"]
        return time_under(self.worker, [str(PROGRAMS / "empty_hooks"), *hooks], "attached")[0]

    def bpftrace(self) -> Times:
        # It needs tracefs, which is mounted for it alone.
        script = 'mountpoint -q $0 || mount -t tracefs none $0; exec bpftrace -B line "$@"'
        command = ["unshare", "--mount", "sh", "-c", script, "/sys/kernel/tracing", str(HERE / "same_events.bt")]
        return time_under(self.worker, [*command, self.pid], "attached\n")[0]

    def strace(self) -> Times:
        # Its fast mode cannot attach, so it starts a worker of its own.
        calls = "trace=%process,sendmsg,recvmsg,munmap"
        own = Worker(list(self.worker.counts), ["strace", "-f", "--seccomp-bpf", "-e", calls, "-o", os.devnull], 10)
        times = own.time_all()
        own.process.communicate()
        return times


TRACERS: dict[str, Callable[[Tracers], Times]] = {
    "trace-gpu": Tracers.trace_gpu,
    "bystander": Tracers.bystander,
    "empty-hooks": Tracers.empty_hooks,
    "bpftrace": Tracers.bpftrace,
    "strace": Tracers.strace,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=15)
    parser.add_argument("--only", nargs="+", choices=list(OPERATIONS), default=list(OPERATIONS))
    parser.add_argument("--tracers", nargs="+", choices=list(TRACERS), default=list(TRACERS))
    parser.add_argument("--without", help="passed on to trace-gpu")
    options = parser.parse_args()

    worker = Worker(options.only, [])
    tracers = Tracers(worker, options.without)
    untraced = [worker.time_all()]
    ratios: dict[tuple[str, str], list[float]] = {}
    for _ in range(options.rounds):
        for tracer in options.tracers:
            traced = TRACERS[tracer](tracers)
            time.sleep(0.1)  # the kernel frees a tracer's programs after it has gone
            untraced.append(worker.time_all())
            for name in options.only:
                ratios.setdefault((name, tracer), []).append(
                    2 * traced[name] / (untraced[-2][name] + untraced[-1][name])
                )
    worker.process.communicate()

    print(f"median and quartiles of {options.rounds} rounds")
    print(f"{'operation':<16}{'untraced':>12}" + "".join(f"{tracer:>24}" for tracer in options.tracers))
    for name in options.only:
        base = statistics.median(times[name] for times in untraced) / 1000
        cells = [
            "{1:.2f}x ({0:.2f}-{2:.2f})".format(*statistics.quantiles(ratios[name, t], n=4)) for t in options.tracers
        ]
        print(f"{name:<16}{base:>9.2f} us" + "".join(f"{cell:>24}" for cell in cells))
    print(f"events that trace-gpu lost: {tracers.lost}")


if __name__ == "__main__":
    main()
