"""What a case is, and what one run of it leaves for its check to read."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Callable

KIT = Path(__file__).resolve().parent.parent

# Besides the values of --cuda, a job runs with no tracer at all, and with only the injected library's rings being
# read. The last stands in for "cupti" on a kernel with no BPF.
UNTRACED, RINGS = "untraced", "rings"
EVERY_MODE = (UNTRACED, "auto", "cupti", "uprobes", "off")

Json = Any


class Mismatch(Exception):
    """A run did not go as its case expects."""


def expect(condition: object, otherwise: str) -> None:
    if not condition:
        raise Mismatch(otherwise)


@dataclass(frozen=True)
class Case:
    name: str
    # The first word is a file in jobs/. A .py file runs under the kit's Python, and a .cu file is built with nvcc.
    job: tuple[str, ...]
    # Each is called after every run, and raises Mismatch to fail it.
    checks: tuple[Callable[[Run], None], ...] = ()
    # The exit statuses that the job may have, as a shell gives them, and words that it must print.
    statuses: tuple[int, ...] = (0,)
    prints: str = ""
    # The Python modules that the job imports.
    needs: tuple[str, ...] = ()
    environment: dict[str, str] = field(default_factory=dict)
    modes: tuple[str, ...] = EVERY_MODE
    # More options for the trace or the agent.
    flags: tuple[str, ...] = ()
    # If set, the job starts untraced. Once it has printed these words, `trace-gpu snapshot` makes the recording.
    snapshot_after: str = ""
    # The job runs in a cgroup that an agent watches, and the report holds only the incidents of the agent's log.
    under_agent: bool = False
    # If set, the job starts untraced, prints these words and waits for a line. trace-gpu then attaches with -p.
    attach_after: str = ""
    # If set, this job runs untraced from before the case's own until after it. It must print "ready".
    beside: tuple[str, ...] = ()
    # No other case runs beside it, because it is timed or may stall the GPU.
    alone: bool = False
    seconds: float = 60


@dataclass
class Run:
    case: Case
    mode: str
    folder: Path
    verdict: str = "ok"  # or "FAIL", or "skip"
    why: str = ""
    seconds: float = 0
    status: int | None = None
    timed_out: bool = False
    output: str = ""  # the job's stdout and stderr
    report: Json = None  # from `trace-gpu report --json`; None for an untraced run
    # What the job printed as `fact NAME JSON`, and what the checks add. They are printed, and answer the questions.
    facts: dict[str, Json] = field(default_factory=dict)

    @property
    def records_cuda(self) -> bool:
        return self.mode not in (UNTRACED, "off")

    @property
    def has_bpf(self) -> bool:
        """Whether the report can have stacks, fault addresses and forks."""
        return self.mode not in (UNTRACED, RINGS)

    def incident(self, kind: str) -> Json:
        kinds = [incident["kind"] for incident in self.report["incidents"]]
        expect(kind in kinds, f"no incident is a {kind}: the report has {kinds or 'none'}")
        return self.report["incidents"][kinds.index(kind)]
