"""Runs one case in one mode, and judges it."""

from __future__ import annotations

import json
import os
import time
import traceback
from dataclasses import replace
from pathlib import Path
from typing import Callable

from .case import RINGS, UNTRACED, Mismatch, Run, expect
from .machine import LIBRARIES, TRACE_GPU, Machine, facts_in
from .processes import Group, read_text, run_to_end, wait_until

RECORDING = "trace.tgpu"
REPORT_SECONDS = 15


def _launch(run: Run, machine: Machine, deadline: float) -> int | None:
    environment = machine.environment_for(run.case)
    tracer = [str(TRACE_GPU), "--cuda", run.mode, *run.case.flags, "-o", RECORDING, "--"]
    if run.mode == RINGS:
        # The file named trace-gpu there is the dynamic loader that came with the kit's libraries.
        loader = [str(LIBRARIES / "trace-gpu"), "--library-path", str(LIBRARIES)]
        tracer = [*loader, str(LIBRARIES / "read-rings"), RECORDING]
    if run.mode == UNTRACED:
        tracer = []
        # From CUDA 12.9 the driver lists the calls that failed, including those that no recorder watches.
        environment["CUDA_LOG_FILE"] = str(run.folder / "driver-log.txt")
    return run_to_end(tracer + machine.command_for(run.case), environment, run.folder / "output.txt", deadline)


def _attach(run: Run, machine: Machine, deadline: float) -> int | None:
    environment = machine.environment_for(run.case)
    if run.mode == "cupti":
        environment["CUDA_INJECTION64_PATH"] = str(LIBRARIES / "libtrace-gpu-cupti.so")
    with Group(machine.command_for(run.case), environment, run.folder / "output.txt") as job:
        expect(job.wait_for(run.case.attach_after, deadline), f"the job never printed {run.case.attach_after!r}")
        if run.mode == UNTRACED:
            job.press_enter()
            return job.finish(deadline)
        command = [str(TRACE_GPU), "--cuda", run.mode, "-o", RECORDING, "-p", str(job.pid)]
        with Group(command, machine.environment, run.folder / "tracer.txt") as tracer:
            expect(tracer.wait_for("tracing pid", deadline), "trace-gpu did not attach: see tracer.txt")
            job.press_enter()
            status = job.finish(deadline)
            expect(tracer.finish(deadline) == 0 or status is None, "trace-gpu did not end well: see tracer.txt")
            return status


def _snapshot(run: Run, machine: Machine, deadline: float) -> int | None:
    with Group(machine.command_for(run.case), machine.environment_for(run.case), run.folder / "output.txt") as job:
        expect(job.wait_for(run.case.snapshot_after, deadline), f"the job never printed {run.case.snapshot_after!r}")
        command = [str(TRACE_GPU), "snapshot", "-o", RECORDING, "-p", str(job.pid)]
        status = run_to_end(command, machine.environment, run.folder / "tracer.txt", deadline)
        expect(status == 0, "the snapshot failed: see tracer.txt")
        return job.finish(deadline)


def _under_agent(run: Run, machine: Machine, deadline: float) -> int | None:
    mounts = [line.split() for line in read_text(Path("/proc/mounts")).splitlines()]
    cgroup = Path(next(words[1] for words in mounts if words[2] == "cgroup2"), f"gpu-kit-{os.getpid()}-{run.case.name}")
    cgroup.mkdir()
    log, errors = run.folder / "agent-log.txt", run.folder / "tracer.txt"
    options = ["--cgroup", str(cgroup), "--store", "store", "--listen", "off", "--config", "/dev/null"]
    entering = ["sh", "-c", 'echo $$ >"$0/cgroup.procs" && exec "$@"', str(cgroup), *machine.command_for(run.case)]
    try:
        with Group([TRACE_GPU, "agent", *options, *run.case.flags], machine.environment, log, errors) as agent:
            expect(wait_until(lambda: "watching" in read_text(errors), deadline), "the agent did not start")
            status = run_to_end(entering, machine.environment_for(run.case), run.folder / "output.txt", deadline)
            agent.finish(time.monotonic())
    finally:
        cgroup.rmdir()
    run.report = {"incidents": [json.loads(line) for line in read_text(log).splitlines()], "cuda_processes": []}
    return status


def _with_neighbour(run: Run, machine: Machine, deadline: float) -> int | None:
    command = machine.command_for(replace(run.case, job=run.case.beside))
    with Group(command, machine.environment_for(run.case), run.folder / "neighbour.txt") as neighbour:
        expect(neighbour.wait_for("ready", deadline), "the neighbour did not start: see neighbour.txt")
        run.facts["neighbour"] = neighbour.pid
        return _launch(run, machine, deadline)


def _way_to_run(run: Run) -> Callable[[Run, Machine, float], int | None]:
    if run.case.beside:
        return _with_neighbour
    if run.case.attach_after:
        return _attach
    if run.has_bpf and run.case.snapshot_after:
        return _snapshot
    return _under_agent if run.has_bpf and run.case.under_agent else _launch


def _write_reports(run: Run, machine: Machine) -> None:
    deadline = time.monotonic() + REPORT_SECONDS
    errors = run.folder / "report-errors.txt"
    for option, name in (("--json", "report.json"), ("--all", "report.txt")):
        command = [str(TRACE_GPU), "report", RECORDING, option]
        status = run_to_end(command, machine.environment, run.folder / name, deadline, errors)
        expect(status == 0, f"trace-gpu report {option} failed: {read_text(errors).strip()}")
    run.report = json.loads(read_text(run.folder / "report.json"))


def _run_and_check(run: Run, machine: Machine, deadline: float) -> None:
    run.folder.mkdir(parents=True)
    run.status = _way_to_run(run)(run, machine, deadline)
    run.timed_out = run.status is None
    run.output = read_text(run.folder / "output.txt")
    run.facts.update(facts_in(run.output))
    expect(not run.timed_out, "it ran out of time, and was ended")
    if (run.folder / RECORDING).exists():
        _write_reports(run, machine)
    last_line = run.output.strip().rpartition("\n")[2][:200]
    expect(run.status in run.case.statuses, f"the exit status was {run.status}, after {last_line!r}")
    expect(run.case.prints in run.output, f"the job did not print {run.case.prints!r}")
    expect(run.mode == UNTRACED or run.report is not None, "there is no recording")
    # Every check runs, because one that passes may note a fact that answers a question.
    mismatches = []
    for check in run.case.checks:
        try:
            check(run)
        except Mismatch as mismatch:
            mismatches.append(str(mismatch))
    expect(not mismatches, "; ".join(mismatches))


def perform(run: Run, machine: Machine, deadline: float) -> None:
    """Fills in `run`. Whatever goes wrong, in the job or in a check, fails this run and no other."""
    started = time.monotonic()
    try:
        _run_and_check(run, machine, min(deadline, started + run.case.seconds))
    except Mismatch as mismatch:
        run.verdict, run.why = "FAIL", str(mismatch)
    except Exception:
        run.verdict, run.why = "FAIL", "the kit itself failed: " + " ".join(traceback.format_exc(limit=-1).split()[4:])
    run.seconds = time.monotonic() - started
