#!/usr/bin/env python3
"""The agent's memory and CPU: idle, on a busy host, over a million processes, and in a crash loop; and its series.

Needs root and scripts/test's build. The agent watches a cgroup that this makes, and nothing else.

Memory is the anonymous memory of the agent and its two lasting children, plus each BPF map once. For the size of a
sample, promtool turns 120 scrapes of a busy agent into a two-hour block for 100 nodes, and the index is counted too.
"""

import argparse
import json
import os
import re
import subprocess
import tempfile
import time
import urllib.request
from collections.abc import Callable
from pathlib import Path

BUILD = Path(__file__).resolve().parents[2] / "build"
PROGRAM = os.environ.get("TRACE_GPU_PROGRAM", str(BUILD / "trace-gpu"))
PROGRAMS = BUILD / "tests/programs"


def make_cgroup() -> Path:
    root = subprocess.check_output(["findmnt", "-nt", "cgroup2", "-o", "TARGET"], text=True).split()[0]
    own = Path("/proc/self/cgroup").read_text().split("0::")[1].strip()
    cgroup = Path(root + own) / f"trace-gpu-benchmark-{os.getpid()}"
    cgroup.mkdir()
    return cgroup


def start_in(cgroup: Path, *command: object, **variables: str) -> "subprocess.Popen[bytes]":
    entering = ["sh", "-c", 'echo $$ > "$0/cgroup.procs" && exec "$@"', str(cgroup), *map(str, command)]
    return subprocess.Popen(entering, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=os.environ | variables)


class Agent:
    def __init__(self, cgroup: Path, store: str, *flags: str) -> None:
        self.store = store
        command = [PROGRAM, "agent", "--cgroup", cgroup, "--store", store, "--listen", "127.0.0.1:0"]
        self.process = subprocess.Popen(
            [*map(str, command), *flags], stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
        )
        assert self.process.stderr
        greeting = self.process.stderr.readline()
        if "http://" not in greeting:
            raise SystemExit(greeting)
        self.url = greeting.split()[-1]
        self.proc = Path(f"/proc/{self.process.pid}")
        self.family = [self.proc]
        for each in self.family:
            self.family += [Path("/proc", pid) for pid in (each / "task" / each.name / "children").read_text().split()]

    def metrics(self) -> dict[str, float]:
        text = urllib.request.build_opener(urllib.request.ProxyHandler({})).open(self.url).read().decode()
        return {line.split()[0]: float(line.split()[1]) for line in text.splitlines() if not line.startswith("#")}

    def cpu(self) -> float:
        children = sum(int((each / "schedstat").read_text().split()[0]) for each in self.family[1:]) / 1e9
        return self.metrics()["process_cpu_seconds_total"] + children

    def lost(self) -> dict[str, float]:
        return {name: value for name, value in self.metrics().items() if "lost_events" in name and value}

    def megabytes(self) -> float:
        """The anonymous memory of the agent and its two lasting children, and each BPF map once."""
        total = sum(int((each / "status").read_text().split("RssAnon:")[1].split()[0]) << 10 for each in self.family)
        maps = {}
        for info in (self.proc / "fdinfo").iterdir():
            try:
                found = re.search(r"memlock:\s*(\d+)\nmap_id:\s*(\d+)", info.read_text())
            except OSError:
                continue
            if found:
                maps[found[2]] = int(found[1])
        return (total + sum(maps.values())) / 1e6

    def newest_incident(self) -> str:
        time.sleep(2)
        report = json.loads(subprocess.check_output([PROGRAM, "report", "--store", self.store, "--json"]))
        incident = report["incidents"][0]
        stacks = [[frame["function"] for frame in thread["frames"][:2]] for thread in incident["threads"]]
        return f"{incident['findings'][0]['id']}, stacks {stacks}, {report['lost_events']} events lost"


def idle(agent: Agent, cgroup: Path, seconds: int) -> None:
    sleepers = [start_in(cgroup, "cat") for _ in range(300)]
    # A job on the doubles of libcuda, so that the CUDA maps are loaded too.
    doubles = str(BUILD / "tests/cuda/doubles")
    sleepers.append(
        start_in(cgroup, BUILD / "tests/cuda/cuda_scenarios", "shared_stream", "wait", LD_LIBRARY_PATH=doubles)
    )
    time.sleep(6)
    before = agent.cpu()
    time.sleep(seconds)
    print(f"idle, 301 processes: {agent.megabytes():.0f} MB, {(agent.cpu() - before) / seconds:.3%} of a core")
    for sleeper in sleepers:
        sleeper.terminate()
        sleeper.communicate()


def load(agent: Agent, cgroup: Path, threads: int, processes: int, rate: int, exec_every: int) -> None:
    job = start_in(cgroup, PROGRAMS / "host_load", threads, processes, rate, exec_every)
    assert job.stdin and job.stdout
    job.stdout.readline()
    job.stdout.readline()
    began, before = time.monotonic(), agent.cpu()
    os.write(job.stdin.fileno(), b"x")
    sizes = []
    while job.poll() is None:
        sizes.append(agent.megabytes())
        time.sleep(0.5)
    took = time.monotonic() - began
    quarters = [round(max(sizes[len(sizes) * i // 4 : len(sizes) * (i + 1) // 4])) for i in range(4)]
    print(f"{threads} threads, {processes} processes at {processes / took:.0f} a second, 1 in {exec_every} with exec:")
    print(f"  peak MB by quarter {quarters}, {(agent.cpu() - before) / took:.1%} of a core, lost {agent.lost()}")
    print(f"  the crash in the middle: {agent.newest_incident()}")


def crash_loop(agent: Agent, cgroup: Path, crashes: int) -> None:
    began, before, job_before = time.monotonic(), agent.cpu(), sum(os.times()[2:4])
    start_in(cgroup, PROGRAMS / "crash_loop", crashes).communicate()
    took, job_cpu = time.monotonic() - began, sum(os.times()[2:4]) - job_before
    time.sleep(2)
    metrics = agent.metrics()
    counted = sum(value for name, value in metrics.items() if name.startswith("tracegpu_incidents_total"))
    each = (agent.cpu() - before) / crashes
    print(f"{crashes} crashes at {crashes / took:.0f} a second: {counted:.0f} counted, lost {agent.lost()}")
    print(
        f"  {each * 1e3:.2f} ms of CPU each, {each * crashes / job_cpu:.2f}x the loop's own; {agent.megabytes():.0f} MB"
    )
    print(f"  store {metrics['tracegpu_store_bytes']:.0f} bytes; {len(metrics)} series")


def storage(agent: Agent, cgroup: Path) -> None:
    """120 real scrapes of a busy agent are given to Prometheus as two hours of 100 nodes."""
    nodes = 100
    jobs = [start_in(cgroup, PROGRAMS / name) for name in ("null_write", "use_after_unmap", "drops_at_limit")]
    scrapes = []
    for _ in range(120):
        start_in(cgroup, PROGRAMS / "operations").communicate(b"descriptor 100\nfork 10\n")
        scrapes.append(agent.metrics())
    for job in jobs:
        job.communicate(b"x")
    cache = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"), "trace-gpu-tests")
    with tempfile.TemporaryDirectory() as folder:
        lines = [
            f'{name}{{job="trace-gpu",instance="node-{node}"{"," + labels if labels else "}"} {value} {60 * minute}\n'
            for minute, scrape in enumerate(scrapes)
            for series, value in scrape.items()
            for name, _, labels in [series.partition("{")]
            for node in range(nodes)
        ]
        Path(folder, "samples").write_text("".join(lines) + "# EOF\n")
        command = [str(cache / "prometheus/usr/bin/promtool"), "tsdb", "create-blocks-from", "openmetrics", "samples"]
        subprocess.run(command, cwd=folder, check=True, stdout=subprocess.DEVNULL)
        size = sum(file.stat().st_size for file in Path(folder, "data").rglob("*") if file.is_file())
    print(f"{len(scrapes[-1])} series; {size / len(lines):.2f} bytes a sample in a two-hour block, with its index")


def main() -> None:
    cases: dict[str, Callable[[Agent, Path], None]] = {
        "idle": lambda agent, cgroup: idle(agent, cgroup, 30),
        "busy": lambda agent, cgroup: load(agent, cgroup, 10_000, 20_000, 1000, 1),
        "million": lambda agent, cgroup: load(agent, cgroup, 0, 1_000_000, 0, 20),
        "storage": storage,
        "crash-loop": lambda agent, cgroup: crash_loop(agent, cgroup, 20_000),
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=list(cases), default=list(cases))
    for name in parser.parse_args().only:
        cgroup = make_cgroup()
        with tempfile.TemporaryDirectory() as store:
            agent = Agent(cgroup, store)
            try:
                cases[name](agent, cgroup)
            finally:
                agent.process.terminate()
                agent.process.wait()
                cgroup.rmdir()


if __name__ == "__main__":
    main()
