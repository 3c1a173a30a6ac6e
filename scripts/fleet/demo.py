"""demo.py BUILD [--stay]: see scripts/demo-fleet."""

import signal
import sys
from pathlib import Path

from lab import USER_UID, Lab

JOBS = [
    ("resnet", "exception", "a rank raises an exception"),
    ("decoder", "crash", "a rank has a segmentation fault"),
    ("pretrain", "hang", "a rank deadlocks, and the others wait for it"),
    ("finetune", "none", "a host loses its power"),
]


def run_jobs(lab: Lab) -> None:
    hosts = lab.hosts[:3]
    for number, (job, fault, story) in enumerate(JOBS):
        print(f"\nJob {job}, in which {story}...", flush=True)
        # The last rank is the one that fails, so each job fails on another host.
        order = hosts[number % 3 :] + hosts[: number % 3]
        lab.train(job, fault, order, 29500 + number, USER_UID)
        if fault == "none":
            order[-1].die()
        verdict = lab.verdict(job)
        print(f"  Rank {verdict['rank']} on {verdict['host']}: {verdict['summary']} [{verdict['cause']}]")
        print(f"  Blame: {verdict['blame']}. Action: {verdict['action']}.", flush=True)
        for host in hosts:
            host.end_jobs()


def serve_pages(lab: Lab) -> str:
    """The hub is in the lab's namespace, so its port is relayed to this machine's loopback."""
    inside = " ".join([*lab.network.enter, r"socat STDIO TCP\:127.0.0.1\:9465"])
    relay = lab.start("relay", ["socat", "-d", "-d", "TCP-LISTEN:0,bind=127.0.0.1,fork", f"EXEC:{inside}"])
    relay.wait_for("listening on")
    return "http://" + relay.output().split("AF=2 ")[1].split()[0] + "/"


def main() -> None:
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    with Lab(Path(sys.argv[1]).resolve()) as lab:
        print("Starting NATS, PostgreSQL, the hub, three hosts and a login node...", flush=True)
        lab.start_servers(["node1", "node2", "node3", "login"], ["--login-nodes", "login"])
        for name in ("node1", "node2", "node3"):
            lab.add_host(name)
        login = lab.add_host("login", None)
        run_jobs(lab)
        for arguments in (["report", "--job", "resnet"], ["list", "--fleet"]):
            answer = login.ask(*arguments)
            print(f"\nlogin$ trace-gpu {' '.join(arguments)}\n{answer.stderr}{answer.stdout}", end="")
        print(f"\nThe pages are at {serve_pages(lab)}, for admin with the password {lab.password}")
        if "--stay" not in sys.argv:
            print("They go as this ends. scripts/demo-fleet --stay keeps them.")
            return
        print("Ctrl-C ends the demo, and removes all that it made.", flush=True)
        signal.pause()


if __name__ == "__main__":
    try:
        main()
    except KeyboardInterrupt:
        pass
