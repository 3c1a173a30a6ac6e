#!/usr/bin/env python3
"""fleet.py [PART...]: the fleet's figures, on the real NATS and PostgreSQL. The parts are real, nodes and pages.

real:  three real hosts with TLS, on which a rank of a PyTorch job raises; and the uplink when it is idle.
nodes: 10,000 simulated nodes with no TLS, of which 3 and then 1,024 replay that job's recordings. It implies `real`.
pages: each page, with a million made-up failed jobs within the last 28 days.
"""

import asyncio
import json
import os
import re
import resource
import subprocess
import sys
import time
from pathlib import Path

from whole_job import TRACE_GPU

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "scripts/fleet"))

from lab import Lab, Program  # noqa: E402
from simulated import SimulatedNode, incident  # noqa: E402

BUILD = Path(TRACE_GPU).parent
NODES = 10_000
MILLION_JOBS = """
insert into failures (
  uid, user_name, time, started, settled, announced, due, revision, root, node_hours, signature, blame, action,
  blamed_host, blamed_gpu, key, job, host, rank, pid, kind, cause, confidence, summary, names, hosts)
select n % 500, 'user' || n % 500, t, t - interval '1 h', true, true, null, 1, true, n % 64, left(md5(cause::text), 16),
       case when is_host then 'host' else 'job' end, 'fix', case when is_host then node end,
       case when is_host then '0000:3b:00' end, 'slurm/' || n, n, node, 0, 100, 'crash', 'cause-' || cause % 60,
       'likely', repeat('a made-up summary ', 5), array[n::text], array[node]
from generate_series(1, 1000000) n, lateral (
  select now() - (1000000 - n) * interval '2.4 s' as t, 'node' || n::bigint * 7919 % 10000 as node,
         n % 19 = 0 as is_host, floor(5000 * power(hashint4(n) / 2147483648.0::float8, 4))::int as cause) made;
insert into incidents select host, signature, time, pid, id, kind from failures;
insert into holdings select host, '1', id, 1, '1', uid, key, names, '{0}', started, time from failures;
insert into boots select 'node' || n, '1', now() - interval '30 days', now(), '10 s', false, 0, null, true
from generate_series(0, 9999) n;
vacuum analyze;
"""


def cpu_seconds(program: Program) -> float:
    tasks = Path(f"/proc/{program.process.pid}/task").iterdir()
    return sum(int((task / "schedstat").read_text().split()[0]) for task in tasks) / 1e9


def megabytes(program: Program, field: str = "VmHWM") -> float:
    status = Path(f"/proc/{program.process.pid}/status").read_text()
    return int(status.split(field + ":")[1].split()[0]) * 1024 / 1e6


def real_hosts() -> list[str]:
    """Returns the text of a recording of a rank that lost its peer, and then of the one that raised."""
    with Lab(BUILD) as lab:
        names = ["node1", "node2", "node3"]
        lab.start_servers(names)
        hosts = [lab.add_host(name) for name in names]
        lab.train("job", "exception", hosts, 29500)
        verdict = lab.verdict("job")
        delay = time.time() - float(lab.sql("select date_part('epoch', time) from failures"))
        print(f"3 real hosts: {verdict['cause']} on {verdict['host']}, {delay:.1f} s after the failure")

        uplink = hosts[0].uplink
        uplink.stop()
        uplink.command = uplink.command[:-2]  # with the default heartbeat
        uplink.start()
        uplink.wait_for("following the agent", 2)
        time.sleep(3)
        before = cpu_seconds(uplink)
        time.sleep(60)
        print(f"idle uplink: {megabytes(uplink, 'VmRSS'):.1f} MB, {(cpu_seconds(uplink) - before) / 60:.4%} of a core")
        files = [next(host.store.glob("*/*.tgpu")) for host in hosts[1:]]
        return [subprocess.check_output(["zstdcat", file], text=True) for file in files]


def replayed(text: str, host: str, rank: int, ranks: int) -> bytes:
    text = re.sub(r'"rank":\d+', f'"rank":{rank}', text.replace('"world_size":3', f'"world_size":{ranks}'))
    return subprocess.check_output(["zstd", "-q3"], input=re.sub(r'"host":"node\d"', f'"host":"{host}"', text).encode())


async def fail_job(lab: Lab, nodes: list[SimulatedNode], texts: list[str]) -> None:
    job, size = f"job-of-{len(nodes)}", len(nodes)
    recordings = [
        await asyncio.to_thread(replayed, texts[i == size - 1], node.name, i, size) for i, node in enumerate(nodes)
    ]
    await asyncio.gather(*(node.hold(job, [i], time.time() - 3600) for i, node in enumerate(nodes)))
    began = time.time()
    await asyncio.gather(
        *(node.report(incident(job, job_key=job, root=False), each) for node, each in zip(nodes, recordings))
    )
    stored = time.time() - began
    verdict = await asyncio.to_thread(lab.verdict, job)
    assert (verdict["cause"], verdict["rank"]) == ("python-exception", size - 1), (
        verdict,
        lab.sql("select notes from verdicts"),
    )
    print(
        f"{size} simulated hosts, {sum(map(len, recordings)) / 1e6:.1f} MB: stored in {stored:.1f} s, "
        f"verdict {time.time() - began:.1f} s after the agents had their incidents"
    )


async def beat_for_ever(nodes: list[SimulatedNode]) -> None:
    while True:
        for share in range(100):
            for node in nodes[share::100]:
                node.beat()
            await asyncio.sleep(0.1)


async def simulated_nodes(lab: Lab, texts: list[str]) -> None:
    with lab.network.entered():
        nodes = [await SimulatedNode(f"node{i}").connect(None) for i in range(NODES)]
    beating = asyncio.create_task(beat_for_ever(nodes))
    await asyncio.sleep(12)
    before = cpu_seconds(lab.hub)
    await asyncio.sleep(20)
    heard = lab.sql("select count(*) from agents where state = 'ok'")
    print(
        f"{heard} nodes: hub {megabytes(lab.hub):.0f} MB and "
        f"{(cpu_seconds(lab.hub) - before) / 20:.1%} of a core, NATS {megabytes(lab.nats):.0f} MB"
    )
    await fail_job(lab, nodes[:3], texts)
    await fail_job(lab, nodes[3:1027], texts)
    beating.cancel()
    lab.get("job-2.tgpu", "--output", str(lab.folder / "job.tgpu"))
    # The sandbox does just what this does.
    joining = subprocess.Popen([TRACE_GPU, "report", lab.folder / "job.tgpu"], stdout=subprocess.DEVNULL)
    print(f"hub {megabytes(lab.hub):.0f} MB; that join {os.wait4(joining.pid, 0)[2].ru_maxrss * 1024 / 1e6:.0f} MB")


def pages(lab: Lab) -> None:
    lab.sql(MILLION_JOBS)
    print("a million failed jobs:", lab.sql("select pg_size_pretty(pg_database_size('postgres'))"))
    searches = [
        "job=123456",
        "user=user7",
        "user=nobody",
        "node=node77",
        "cause=cause-59",
        "cause=none",
        "blame=storage",
        "until=14d",
    ]
    for page in ["jobs", *(f"jobs?{search}" for search in searches), "job-500000", "causes", "nodes", "gpus", "agents"]:
        seconds = []
        for _ in range(3):
            answer = json.loads(lab.get(page, "--output", os.devnull, "--write-out", "[%{http_code}, %{time_total}]"))
            assert answer[0] == 200, lab.get(page)[-400:]
            seconds.append(answer[1])
        print(f"  {page}: {seconds[0]:.2f} s at first, then {max(seconds[1:]):.2f} s")


def main() -> None:
    parts = sys.argv[1:] or ["nodes", "pages"]
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    texts = real_hosts() if {"real", "nodes"} & set(parts) else []
    for part in {"nodes", "pages"} & set(parts):
        with Lab(BUILD) as lab:
            lab.start_servers([], tls=False)
            asyncio.run(simulated_nodes(lab, texts)) if part == "nodes" else pages(lab)


if __name__ == "__main__":
    main()
