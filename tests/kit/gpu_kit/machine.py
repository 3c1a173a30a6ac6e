"""Finds out what this machine offers, and builds the jobs that need its nvcc."""

from __future__ import annotations

import json
import os
import shutil
import sys
import time
from dataclasses import dataclass, field
from pathlib import Path

from .case import KIT, Case, Json
from .processes import read_text, run_to_end

TRACE_GPU = KIT / "bin/trace-gpu"
LIBRARIES = KIT / "lib/trace-gpu"


def has_gpu() -> bool:
    return any(Path("/dev").glob("nvidia[0-9]*"))


def facts_in(output: str) -> dict[str, Json]:
    facts = {}
    for line in output.splitlines():
        if line.startswith("fact "):
            name, _, value = line[len("fact ") :].partition(" ")
            try:
                facts[name] = json.loads(value)
            except ValueError:  # another process wrote into the middle of the line
                facts[name] = value
    return facts


@dataclass
class Machine:
    environment: dict[str, str]
    scratch: Path  # for what does not belong in the archive
    on_doubles: bool
    has_bpf: bool = False
    facts: dict[str, Json] = field(default_factory=dict)

    def lacks(self, case: Case) -> str:
        """Why the case cannot run here, or nothing."""
        if self.on_doubles and (case.needs or case.job[0].endswith(".cu")):
            return "the doubles cannot run it"
        if case.job[0].endswith(".cu") and not self._built(case.job[0]).exists():
            return "nvcc did not build it: see machine/nvcc.txt"
        # If the survey ran out of time, a module that it did not reach may still be there.
        missing = [module for module in case.needs if self.facts.get(module) is False]
        return f"{sys.executable} cannot import {missing[0]}" if missing else ""

    def command_for(self, case: Case) -> list[str]:
        program, *arguments = case.job
        if program.endswith(".py"):
            return [sys.executable, str(KIT / "jobs" / program), *arguments]
        return [str(self._built(program) if program.endswith(".cu") else KIT / "jobs" / program), *arguments]

    def environment_for(self, case: Case) -> dict[str, str]:
        environment = {**self.environment, **case.environment}
        # The only libcupti may be the one that came with torch, which a native job would not find.
        if self.facts.get("libcupti") and not case.job[0].endswith(".py"):
            folders = [environment.get("LD_LIBRARY_PATH"), str(Path(self.facts["libcupti"]).parent)]
            environment["LD_LIBRARY_PATH"] = ":".join(filter(None, folders))
        return environment

    def _built(self, source: str) -> Path:
        return self.scratch / Path(source).stem

    def build(self, source: str, log: Path, deadline: float) -> None:
        nvcc = shutil.which("nvcc", path=self.environment.get("PATH", "") + ":/usr/local/cuda/bin")
        if nvcc is None:
            log.write_text("nvcc is neither on the PATH nor in /usr/local/cuda/bin\n")
            return
        options = ["-g", "-lineinfo", "-o", str(self._built(source)), str(KIT / "jobs" / source), "-ldl"]
        run_to_end([nvcc, *options], self.environment, log, deadline)


def survey(cases: list[Case], folder: Path, scratch: Path, doubles: Path | None, deadline: float) -> Machine:
    """Writes what it learns into `folder`."""
    # With SUDO_UID, trace-gpu would run the jobs as a user who cannot write to their folders.
    environment = {name: value for name, value in os.environ.items() if not name.startswith("SUDO_")}
    environment.update(
        PYTHONUNBUFFERED="1", TRITON_CACHE_DIR=str(scratch / "triton"), CUPY_CACHE_DIR=str(scratch / "cupy")
    )
    if doubles:
        environment["LD_LIBRARY_PATH"] = str(doubles.resolve())
    machine = Machine(environment, scratch, on_doubles=doubles is not None)
    folder.mkdir()

    def within(seconds: float) -> float:
        return min(deadline, time.monotonic() + seconds)

    debugging = {**environment, "TRACE_GPU_DEBUG": "1"}
    machine.has_bpf = run_to_end([TRACE_GPU, "doctor"], debugging, folder / "doctor.txt", within(30)) == 0
    if doubles:
        return machine
    if shutil.which("nvidia-smi"):
        run_to_end(["nvidia-smi", "-q"], environment, folder / "nvidia-smi.txt", within(15))
    for source in sorted({case.job[0] for case in cases if case.job[0].endswith(".cu")}):
        machine.build(source, folder / "nvcc.txt", within(45))
    # This also brings the libraries in from the disk, which no case should pay for out of its own time.
    modules = sorted({module for case in cases for module in case.needs})
    run_to_end([sys.executable, KIT / "jobs/survey.py", *modules], environment, folder / "python.txt", within(90))
    machine.facts = facts_in(read_text(folder / "python.txt"))
    return machine
