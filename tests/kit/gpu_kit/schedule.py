"""Decides which runs there are and in what order, and keeps them all within the kit's time."""

from __future__ import annotations

import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Callable

from .case import RINGS, UNTRACED, Case, Run
from .machine import Machine
from .processes import stopping
from .running import perform

# The cases that share the GPU may take this much of the time, so that the measurements always get their turn.
SHARED_PART = 0.65


def _runs_of(case: Case, machine: Machine, folder: Path) -> list[Run]:
    runs = []
    for mode in case.modes:
        obstacle = machine.lacks(case)
        if not machine.has_bpf and mode == "cupti" and not case.attach_after:
            mode = RINGS
        elif not machine.has_bpf and mode != UNTRACED:
            obstacle = obstacle or "it needs BPF"
        runs.append(
            Run(
                case,
                mode,
                folder / case.name / mode,
                "skip" if obstacle else "ok",
                obstacle,
            )
        )
    return runs


def run_all(
    cases: list[Case],
    machine: Machine,
    folder: Path,
    at_once: int,
    deadline: float,
    done: Callable[[Run], None],
) -> list[Run]:
    """Calls `done` as each run ends, from any thread."""
    runs = {case.name: _runs_of(case, machine, folder) for case in cases}

    def run_case(case: Case, until: float) -> None:
        hangs = False
        for run in runs[case.name]:
            if run.verdict == "skip":
                pass
            elif hangs:
                run.verdict, run.why = (
                    "skip",
                    "the job does not end even when it is untraced",
                )
            elif stopping.is_set() or time.monotonic() >= until:
                run.verdict, run.why = (
                    "FAIL",
                    "it was not run: the kit was stopped, or its time was used up",
                )
            else:
                perform(run, machine, until)
                hangs = run.timed_out and run.mode == UNTRACED
            done(run)

    shared_part = SHARED_PART if any(case.alone for case in cases) else 1
    shared_until = time.monotonic() + (deadline - time.monotonic()) * shared_part
    with ThreadPoolExecutor(at_once) as pool:
        list(
            pool.map(
                lambda case: run_case(case, shared_until),
                [case for case in cases if not case.alone],
            )
        )
    for case in cases:
        if case.alone:
            run_case(case, deadline)
    return [run for case in cases for run in runs[case.name]]
