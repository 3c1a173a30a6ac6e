"""What only a GPU can tell us, answered from the facts of the runs."""

from __future__ import annotations

import fnmatch
import json

from .case import UNTRACED, Run

# Each question, with the cases and the facts that answer it.
QUESTIONS = (
    ("Does torch.profiler have GPU events untraced, and under each mode?", [("profiled-training", "gpu_events")]),
    (
        "Which driver call first returns the error?",
        [("assert-*", "error_from"), ("triton-*", "error_from"), ("forked-worker", "child_failed_in")],
    ),
    (
        "Does the cuLogs callback fire for a sticky error, and on which thread?",
        [("write-after-free", "log_callback"), ("write-after-free", "log_messages")],
    ),
    (
        "How large is a GPU core dump beside each recorder, and what is in it?",
        [("dump-*", "dump_bytes"), ("dump-*", "dump")],
    ),
    ("How long does a fault take with a core dump, and with none?", [("*write-after-free", "fault_ms")]),
    ("What do the probes miss on this driver?", [("sticky-error", "gaps"), ("agent-sees-error", "finding")]),
    ("Does NVML name the process that filled the GPU?", [("out-of-memory", "finding")]),
    ("Does a launch on a destroyed stream crash, and is it seen first?", [("destroyed-stream", "stale_launch")]),
    ("Does CUPTI call back in a forked child?", [("forked-*", "child_calls_seen")]),
    ("Where does Xid 31 put the address?", [("write-*", "xid_31"), ("triton-past-the-end", "xid_31")]),
)

COSTS = (
    ("cost-of-torch*", "launch_bound_us", "us a launch, in a launch-bound job"),
    ("cost-of-torch*", "gpu_bound_us", "us a matrix product, in a GPU-bound job"),
    ("cost-of-calls", "launch_ns", "ns a cuLaunchKernel"),
    ("cost-of-calls", "synchronize_ns", "ns a cuStreamSynchronize"),
)


def _having(runs: list[Run], pattern: str, fact: str) -> list[Run]:
    return [run for run in runs if fnmatch.fnmatch(run.case.name, pattern) and fact in run.facts]


def _answer(runs: list[Run], pattern: str, fact: str) -> list[str]:
    modes: dict[tuple[str, str], list[str]] = {}
    for run in _having(runs, pattern, fact):
        modes.setdefault((run.case.name, json.dumps(run.facts[fact])), []).append(run.mode)
    return [f"  {case}, {fact}: {value} ({', '.join(names)})" for (case, value), names in modes.items()]


def _cost(runs: list[Run], pattern: str, fact: str, unit: str) -> list[str]:
    """The baseline is the untraced run of the case that the pattern names without its star."""
    measured = [run for run in _having(runs, pattern, fact) if isinstance(run.facts[fact], float)]
    plain = [run.facts[fact] for run in measured if (run.case.name, run.mode) == (pattern.rstrip("*"), UNTRACED)]
    lines = []
    for run in measured:
        value = run.facts[fact]
        ratio = f", {value / plain[0]:.3f} times untraced" if plain and plain[0] > 0 else ""
        lines.append(f"  {run.case.name}, {run.mode}: {value:.2f} {unit}{ratio}")
    return lines


def answers(runs: list[Run]) -> list[str]:
    sections = [(text, [line for each in sources for line in _answer(runs, *each)]) for text, sources in QUESTIONS]
    costs = [line for each in COSTS for line in _cost(runs, *each)]
    sections.append(("What does each recorder cost, and what do core dumps cost?", costs))
    return [line for text, lines in sections for line in [text, *(lines or ["  No run answered this."])]]
