#!/usr/bin/env python3
"""What a whole trace costs: beside a DataLoader, at a crash, at its start, and in a flood of events.

Needs root, scripts/test's build and `scripts/install-packages benchmark`. The comparison at a crash needs
kernel.core_pattern to be `core`, 2 GB in the temporary folder, and pystack.

The hooks' share is that of the job's perf samples, at 2 kHz for 20 s, that have a hook on the stack. Most of it is the
job's mapping of memory. The report of a crash is made while the kernel frees the job's memory, which needs Linux 6.16;
on older kernels the two times add up. Most of the start goes to the kernel's verifier. The flood is descriptors, two
events each, for 10 s, from two jobs. `micromamba create -p ./pystack -c conda-forge pystack` installs pystack.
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
TRACE_GPU = os.environ.get("TRACE_GPU_PROGRAM", str(HERE.parents[1] / "build/trace-gpu"))
OPERATIONS = str(HERE.parents[1] / "build/tests/programs/operations")
TORCH = ["/usr/bin/python3", str(HERE.parent / "python/benchmark_jobs.py")]


def start(command: list[str]) -> "subprocess.Popen[str]":
    pipe = subprocess.PIPE
    return subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe, text=True, bufsize=1)


def ask(process: "subprocess.Popen[str]", line: str | None = None) -> str:
    assert process.stdin and process.stdout
    if line is not None:
        process.stdin.write(line + "\n")
    return process.stdout.readline()


def attach(*pids: int) -> "subprocess.Popen[str]":
    tracer = start([TRACE_GPU, "--json", "-p", ",".join(map(str, pids))])
    assert tracer.stderr
    greeting = tracer.stderr.readline()
    if "tracing pid" not in greeting:
        raise SystemExit(greeting)
    return tracer


def detach(tracer: "subprocess.Popen[str]") -> int:
    """Returns the number of events lost."""
    tracer.send_signal(signal.SIGINT)
    return int(json.loads(tracer.communicate()[0])["lost_events"])


def cpu_seconds(pid: int) -> float:
    """Of its threads and its living children."""
    total = 0.0
    for task in Path(f"/proc/{pid}/task").iterdir():
        total += int((task / "schedstat").read_text().split()[0]) / 1e9
        total += sum(cpu_seconds(int(child)) for child in (task / "children").read_text().split())
    return total


def spread(values: list[float], unit: str) -> str:
    return f"{statistics.median(values):.3f} {unit} ({min(values):.3f} to {max(values):.3f} in {len(values)} runs)"


def loader(_: argparse.Namespace) -> None:
    """The hooks run in the job's own time, so their share is that of its samples that have one on the stack."""
    hertz = 2000
    job = start([*TORCH, "loader", "20"])
    ask(job)
    tracer = attach(job.pid)
    perf = start(
        ["perf", "record", "-q", "-e", "cpu-clock", "-F", str(hertz), "-g", "-p", str(job.pid), "-o", "samples"]
    )
    time.sleep(1)
    before = cpu_seconds(tracer.pid)
    ask(job, "go")
    collector = cpu_seconds(tracer.pid) - before
    perf.send_signal(signal.SIGINT)
    perf.communicate()
    lost = detach(tracer)
    job.communicate("\n")
    script = subprocess.run(["perf", "script", "-i", "samples", "-F", "ip,sym"], capture_output=True, text=True)
    samples = script.stdout.strip().split("\n\n")
    hooks = sum(any(name in sample for name in ("bpf_trace_run", "perf_event_mmap")) for sample in samples)
    job_seconds = (len(samples) - hooks) / hertz
    print(f"DataLoader with 4 workers, {job_seconds:.1f} s of CPU, {lost} events lost:")
    print(f"  hooks {hooks / hertz / job_seconds:.2%} ({hooks} samples), collector {collector / job_seconds:.2%}")


def seconds_after_fault(command: list[str]) -> float:
    """Until the stack of the crash is printed. For the bare job, which prints none, it is until the job has gone."""
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as process:
        assert process.stdout
        faulted = float(process.stdout.readline().split()[0])
        shown = [time.monotonic() for line in process.stdout if "string_at" in line]
    if not shown and command[0] != "prlimit":
        raise SystemExit(f"{command[0]} gave no stack of the crash")
    return (shown[0] if shown else time.monotonic()) - faulted


def seconds_to_exit(command: list[str]) -> float:
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as process:
        assert process.stdout
        faulted = float(process.stdout.readline().split()[0])
        process.wait()
    return time.monotonic() - faulted


def ending(_: argparse.Namespace) -> None:
    """A scheduler waits for the exit, and not for the report."""
    job = ["prlimit", "--core=0", *TORCH, "crash"]
    ratios = [seconds_to_exit([TRACE_GPU, "-o", "trace.tgpu", "--", *job]) / seconds_to_exit(job) for _ in range(9)]
    Path("trace.tgpu").unlink()
    print(f"fault to exit: {spread(ratios, 'times the untraced job')}")


def crash(options: argparse.Namespace) -> None:
    ours, theirs, bare = [], [], []
    dump = 'prlimit --core=unlimited "$@"; exec "$0" core core*'
    for _ in range(5):
        bare.append(seconds_after_fault(["prlimit", "--core=0", *TORCH, "crash"]))
        ours.append(seconds_after_fault([TRACE_GPU, "--", "prlimit", "--core=0", *TORCH, "crash"]))
        theirs.append(seconds_after_fault(["sh", "-c", dump, options.pystack, *TORCH, "crash"]))
        recording, core = next(Path().glob("*.tgpu")), next(Path().glob("core*"))
        sizes = recording.stat().st_size, core.stat().st_size
        recording.unlink()
        core.unlink()
    print(f"fault to exit, untraced and with no core file: {spread(bare, 's')}")
    print(f"fault to the report: {spread(ours, 's')}\ncore file and pystack: {spread(theirs, 's')}")
    for title, times in (("the untraced job", bare), ("core file and pystack", theirs)):
        print(f"  ratio to {title}: {statistics.median(ours) / statistics.median(times):.2f}")
    print(f"recording {sizes[0]} bytes, core file {sizes[1]} bytes: 1/{sizes[1] // sizes[0]}")


def startup(_: argparse.Namespace) -> None:
    job = start(["cat"])
    times = []
    for _round in range(9):
        began = time.monotonic()
        tracer = attach(job.pid)
        times.append(time.monotonic() - began)
        detach(tracer)
    job.communicate()
    print(f"start to attached: {spread(times, 's')}")


def flood_at(rate: int) -> str:
    """Each descriptor that is passed is two events. One CPU cannot make them all, so a second job makes a fifth.

    With two CPUs that job shares the collector's, and gives way to it.
    """
    ticks, tick = 500, 0.02
    cpus = sorted(os.sched_getaffinity(0))
    batches = [round(rate * share * tick / 64) for share in (0.8, 0.2)]
    jobs = [start(["nice", "taskset", "-c", str(cpu), OPERATIONS]) for cpu in (cpus[-1], cpus[len(cpus) // 2 - 1])]
    tracer = attach(*(job.pid for job in jobs))
    for task in Path(f"/proc/{tracer.pid}/task").iterdir():
        os.sched_setaffinity(int(task.name), {cpus[0]})
    began, before = time.monotonic(), cpu_seconds(tracer.pid)
    for done in range(ticks):
        time.sleep(max(0, began + done * tick - time.monotonic()))
        for job, count in zip(jobs, batches):
            print(f"32-descriptors {count}", file=job.stdin)
        for job in jobs:
            ask(job)
    seconds = time.monotonic() - began
    busy = (cpu_seconds(tracer.pid) - before) / seconds
    lost = detach(tracer)
    for job in jobs:
        job.communicate()
    return f"{64 * sum(batches) * ticks / seconds:.0f} events a second, {busy:.0%} of one core, {lost} lost"


def flood(_: argparse.Namespace) -> None:
    for rate in (202_000, 404_000, 600_000):
        print(f"flood: {flood_at(rate)}")


CASES = loader, crash, ending, startup, flood


def main() -> None:
    cases: dict[str, Callable[[argparse.Namespace], None]] = {f.__name__: f for f in CASES}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=list(cases), default=list(cases))
    parser.add_argument("--pystack", default="pystack", help="where it is")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        for name in options.only:
            cases[name](options)


if __name__ == "__main__":
    main()
