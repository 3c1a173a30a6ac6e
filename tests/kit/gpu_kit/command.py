"""The command line of `run`, and what it prints."""

from __future__ import annotations

import argparse
import fnmatch
import json
import os
import resource
import signal
import sys
import tempfile
import threading
import time
from pathlib import Path

from .archive import write_archive
from .case import Case, Run
from .kernel_log import DriverLines
from .machine import has_gpu, survey
from .processes import stopping
from .questions import answers
from .schedule import run_all

NO_GPU = 77
# Of the 8 minutes, the rest is for ending the last run, writing its reports and packing the archive.
SECONDS = 430


def _parse(arguments: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="run", description="Tests trace-gpu on this machine's GPU. Run it as root.")
    parser.add_argument("out", metavar="OUT", type=Path, help="the folder to write the archive to")
    parser.add_argument("--only", metavar="PATTERN", action="append", help="run only the cases that match: 'triton-*'")
    at_once = max(1, min(4, (os.cpu_count() or 1) // 4))
    parser.add_argument("--at-once", metavar="N", type=int, default=at_once, help="how many cases share the GPU")
    parser.add_argument("--seconds", type=float, default=SECONDS, help="the time for all cases together")
    parser.add_argument("--no-bpf", action="store_true", help="act as if the kernel had no BPF")
    parser.add_argument("--doubles", metavar="DIR", type=Path, help="use the test doubles of libcuda and libcupti")
    options = parser.parse_args(arguments)
    if options.at_once < 1:
        parser.error("--at-once must be at least 1")
    return options


def _line_for(run: Run) -> str:
    facts = ", ".join(f"{name}={json.dumps(value)}" for name, value in run.facts.items())
    words = "; ".join(filter(None, [run.why, facts]))
    # A job's output can be quoted here, and must not act on the terminal.
    words = "".join(letter if letter.isprintable() else " " for letter in words)
    return f"{run.verdict:<4} {run.case.name:<24} {run.mode:<8} {run.seconds:4.1f} s  {words}".rstrip()


def _run(cases: list[Case], options: argparse.Namespace, scratch: Path) -> int:
    deadline = time.monotonic() + options.seconds
    evidence = scratch / "evidence"
    evidence.mkdir()
    driver_lines = DriverLines(evidence / "xids.txt")
    printing = threading.Lock()

    def say(text: str) -> None:
        with printing, open(evidence / "summary.txt", "a") as summary:
            print(text, flush=True)
            print(text, file=summary)

    def done(run: Run) -> None:
        driver_lines.collect()
        say(_line_for(run))

    machine = survey(cases, evidence / "machine", scratch, options.doubles, deadline)
    machine.has_bpf = machine.has_bpf and not options.no_bpf
    if machine.on_doubles:
        say("This run is on test doubles of libcuda and libcupti. It says nothing about a GPU.")
    else:
        say(", ".join(f"{name} {json.dumps(value)}" for name, value in machine.facts.items()))
    if not machine.has_bpf:
        say("There is no tracing with BPF (see machine/doctor.txt), so only the injected library's rings are read.")

    runs = run_all(cases, machine, evidence, options.at_once, deadline, done)
    say("\n" + "\n".join(answers(runs)))
    verdicts = [run.verdict for run in runs]
    say(f"\n{verdicts.count('ok')} ok, {verdicts.count('FAIL')} failed, {verdicts.count('skip')} skipped")
    archive = write_archive(runs, evidence, options.out)
    print(f"The evidence is in {archive} ({archive.stat().st_size >> 10} KiB).")
    return 0 if "ok" in verdicts and "FAIL" not in verdicts else 1


def main(cases: list[Case], arguments: list[str]) -> int:
    options = _parse(arguments)
    chosen = [case for case in cases if any(fnmatch.fnmatch(case.name, each) for each in options.only or ["*"])]
    if not chosen:
        print(f"run: no case matches; there are {', '.join(case.name for case in cases)}", file=sys.stderr)
        return 2
    if not options.doubles and not has_gpu():
        print("run: there is no NVIDIA GPU here, so nothing was tested", file=sys.stderr)
        return NO_GPU
    try:
        options.out.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=options.out).close()
    except OSError as error:
        print(f"run: cannot write to {options.out}: {error.strerror}", file=sys.stderr)
        return 2
    # Several jobs crash on purpose, and the core file of a torch process is gigabytes long.
    resource.setrlimit(resource.RLIMIT_CORE, (0, resource.getrlimit(resource.RLIMIT_CORE)[1]))
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda *_: stopping.set())
    with tempfile.TemporaryDirectory(prefix="gpu-kit-") as scratch:
        return _run(chosen, options, Path(scratch))
