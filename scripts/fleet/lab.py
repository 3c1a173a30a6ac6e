"""A whole fleet on one machine, for the demo, the tests and the benchmark. It must be run as root.

The servers are the real ones, in a network namespace that has two bridges and no way out. Each host is a namespace and
a cgroup, with one link for the uplink and one for its jobs. All hosts share this machine's kernel, clock and files.
"""

import ctypes
import json
import os
import shutil
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

SCRIPTS = Path(__file__).resolve().parents[1]
SERVER = "10.80.0.254"
PAGES = "http://127.0.0.1:9465"
# No account needs to exist for any of these.
HUB_UID, UPLINK_UID, USER_UID = 64902, 64903, 64904

T = TypeVar("T")
Words = Sequence[str | Path]


def wait_until(what: str, condition: Callable[[], T | None], seconds: float = 120) -> T:
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited in vain until {what}")
        time.sleep(0.1)
    return result


def as_user(uid: int) -> list[str]:
    return ["setpriv", f"--reuid={uid}", f"--regid={uid}", "--clear-groups"]


def give(path: Path, uid: int) -> Path:
    path.mkdir(exist_ok=True)
    for each in [path, *path.rglob("*")]:
        os.chown(each, uid, uid)
    return path


class Program:
    """A process group that can be killed and started again. Its output is appended to its log."""

    def __init__(self, log: Path, command: Words) -> None:
        self.log, self.command = log, command
        self.start()

    def start(self) -> None:
        with self.log.open("a") as log:
            self.process = subprocess.Popen(
                self.command,
                cwd=self.log.parent,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    def output(self) -> str:
        return self.log.read_text(errors="replace")

    def wait_for(self, text: str, times: int = 1) -> None:
        wait_until(
            f"{self.log.name} says {text}",
            lambda: self.output().count(text) >= times or self.process.poll() is not None,
        )
        if self.output().count(text) < times:
            raise RuntimeError(f"{self.log.name} ended: {self.output()}")

    def stop(self, number: int = signal.SIGKILL) -> None:
        if self.process.poll() is None:
            os.killpg(self.process.pid, number)
            self.process.wait()


class Network:
    def __init__(self, lab: "Lab", name: str) -> None:
        script = 'hostname "$0"; ip link set lo up; echo ready; exec sleep infinity'
        holder = lab.start(f"{name}-network", ["unshare", "--net", "--uts", "sh", "-ec", script, name])
        holder.wait_for("ready")
        self.pid = holder.process.pid
        self.enter = ["nsenter", f"--target={self.pid}", "--net", "--uts"]

    @contextmanager
    def entered(self) -> Iterator[None]:
        """The sockets that this thread makes meanwhile are in the namespace."""
        with open("/proc/thread-self/ns/net") as own, open(f"/proc/{self.pid}/ns/net") as other:
            if ctypes.CDLL(None).setns(other.fileno(), 0) != 0:
                raise PermissionError("cannot enter the lab's network")
            try:
                yield
            finally:
                ctypes.CDLL(None).setns(own.fileno(), 0)

    def shell(self, script: str) -> None:
        subprocess.run([*self.enter, "sh", "-ec", script], check=True)


class Host(Network):
    def __init__(self, lab: "Lab", name: str, number: int, agent_flags: Words | None) -> None:
        """With no flags for an agent it has none, as a login node."""
        super().__init__(lab, name)
        self.lab, self.name, self.number = lab, name, number
        self.address = f"10.81.0.{number}"
        self.store = lab.folder / name
        for link, address in (("admin", f"10.80.0.{number}"), ("data", self.address)):
            lab.network.shell(
                f"ip link add {link}{number} up master {link} type veth peer name {link} netns {self.pid}"
            )
            self.shell(f"ip address add {address}/24 dev {link}; ip link set {link} up")
        self.cgroup = lab.cgroup / name
        self.cgroup.mkdir()
        self.common: Words = ["--config", "/dev/null", "--store", self.store]
        if agent_flags is not None:
            flags: Words = ["--cgroup", self.cgroup, "--listen", "off", "--uplink-user", str(UPLINK_UID), *agent_flags]
            self.agent = lab.start(f"{name}-agent", [*self.enter, lab.trace_gpu, "agent", *self.common, *flags])
            self.agent.wait_for("watching")
        give(Path(f"{self.store}-uplink"), UPLINK_UID)
        identity = give(lab.identities / "nodes" / name, UPLINK_UID)
        flags = ["--nats", f"nats://{SERVER}:4222", "--tls", identity, "--heartbeat", "1s"]
        command: Words = [*self.enter, *as_user(UPLINK_UID), lab.trace_gpu, "uplink", *self.common, *flags]
        self.uplink = lab.start(f"{name}-uplink", command)
        self.uplink.wait_for("this node is")

    def launch(self, label: str, command: Words, uid: int = USER_UID) -> Program:
        join = ["sh", "-c", 'echo $$ >"$0/cgroup.procs" && exec "$@"', str(self.cgroup)]
        return self.lab.start(f"{label}-{self.name}", [*self.enter, *join, *as_user(uid), *command])

    def ask(self, *arguments: str, uid: int = USER_UID) -> "subprocess.CompletedProcess[str]":
        command: Words = [*self.enter, *as_user(uid), self.lab.trace_gpu, *arguments, "--store", self.store]
        return subprocess.run(command, capture_output=True, text=True, cwd=self.lab.folder)

    def set_link(self, link: str, state: str) -> None:
        self.lab.network.shell(f"ip link set {link}{self.number} {state}")

    def end_jobs(self) -> None:
        end_cgroup(self.cgroup)

    def die(self) -> None:
        """As at a power cut, nothing on it has a last word."""
        self.set_link("admin", "down")
        self.set_link("data", "down")
        self.uplink.stop()
        self.agent.stop()
        self.end_jobs()


def end_cgroup(cgroup: Path) -> None:
    def is_empty() -> bool:
        pids = (cgroup / "cgroup.procs").read_text().split()
        subprocess.run(["kill", "-KILL", *pids], capture_output=True)
        return not pids

    wait_until(f"{cgroup} is empty", is_empty)


class Lab:
    """Use it in a `with`, which ends all that it started and removes all that it made."""

    def __init__(self, build: Path) -> None:
        os.environ["PATH"] += ":/usr/sbin:/sbin:/usr/lib/postgresql/15/bin"
        for name in ("SUDO_UID", "SUDO_GID"):
            os.environ.pop(name, None)
        self.folder = Path(tempfile.mkdtemp(prefix="trace-gpu-fleet-"))
        self.folder.chmod(0o755)
        self.identities = self.folder / "identities"
        self.programs: list[Program] = []
        self.hosts: list[Host] = []
        # The build may lie where other users cannot read it.
        for each in [*(build / f"trace-gpu{part}" for part in ("", "-uplink", "-hub")), SCRIPTS / "fleet/train.py"]:
            shutil.copy(each, self.folder)
        self.trace_gpu = self.folder / "trace-gpu"
        root = subprocess.check_output(["findmnt", "-nft", "cgroup2", "-o", "TARGET"], text=True).strip()
        own = Path("/proc/self/cgroup").read_text().rpartition("0::")[2].splitlines()[0]
        self.cgroup = Path(root + own) / self.folder.name
        self.cgroup.mkdir()

    def __enter__(self) -> "Lab":
        return self

    def __exit__(self, *_: object) -> None:
        for program in reversed(self.programs):
            # PostgreSQL's children each have a process group of their own, and it ends them at this signal.
            program.stop(signal.SIGQUIT if program.log.stem == "postgres" else signal.SIGKILL)
        for cgroup in [*filter(Path.is_dir, self.cgroup.iterdir()), self.cgroup]:
            end_cgroup(cgroup)
            wait_until(
                f"{cgroup} has gone", lambda: subprocess.run(["rmdir", cgroup], capture_output=True).returncode == 0
            )
        shutil.rmtree(self.folder)

    def start(self, name: str, command: Words) -> Program:
        self.programs.append(Program(self.folder / f"{name}.log", command))
        return self.programs[-1]

    def start_servers(self, nodes: Sequence[str], hub_flags: Words = (), tls: bool = True) -> None:
        """Without TLS, NATS listens only on the loopback of the lab's namespace, and takes any node."""
        self.network = Network(self, "hub")
        self.network.shell("ip link add admin up type bridge; ip link add data up type bridge")
        self.network.shell(f"ip address add {SERVER}/24 dev admin")
        environment = {**os.environ, "NATS_FOLDER": str(self.identities / "nats")}
        subprocess.check_output([SCRIPTS / "make-fleet-identities", self.identities, SERVER, *nodes], env=environment)
        for folder in (self.identities, self.identities / "nodes"):
            folder.chmod(0o755)
        identity = give(self.identities / "hub", HUB_UID)
        self.password = (identity / "password").read_text().strip()

        settings = self.identities / "nats/nats.conf"
        text = settings.read_text() if tls else 'host: 127.0.0.1\njetstream { store_dir: "/var/lib/nats" }'
        settings.write_text(text.replace("/var/lib/nats", str(self.folder / "jetstream")))
        self.nats = self.start("nats", [*self.network.enter, "nats-server", "--config", settings])

        self.start_postgres(self.folder / "postgres")
        self.nats.wait_for("Server is ready")
        flags: Words = ["--database", self.database, "--password-file", identity / "password", *hub_flags]
        command: Words = [
            self.trace_gpu,
            "hub",
            "--config",
            "/dev/null",
            *flags,
            *(["--tls", str(identity)] if tls else []),
        ]
        self.hub = self.start("hub", [*self.network.enter, *as_user(HUB_UID), *command])
        self.hub.wait_for("the hub is running")

    def start_postgres(self, folder: Path) -> None:
        as_postgres = ["setpriv", "--reuid=postgres", "--regid=postgres", "--clear-groups"]
        folder.mkdir()
        shutil.chown(folder, "postgres", "postgres")
        options = ["--no-sync", "--auth=trust", "--encoding=UTF8", "--locale=C", "--username=hub"]
        subprocess.check_output([*as_postgres, "initdb", *options, folder / "data"], cwd=folder)
        # Anyone who can reach its socket is trusted, so that is the hub's user alone.
        os.chown(folder, -1, HUB_UID)
        folder.chmod(0o750)
        command: Words = ["postgres", "-D", folder / "data", "-k", folder, "-c", "listen_addresses="]
        self.postgres = self.start("postgres", [*as_postgres, *command])
        self.postgres.wait_for("ready to accept connections")
        self.database = f"host={folder} user=hub dbname=postgres"

    def add_host(self, name: str, agent_flags: Words | None = ("--hang-after", "8s")) -> Host:
        self.hosts.append(Host(self, name, len(self.hosts) + 1, agent_flags))
        return self.hosts[-1]

    def train(self, job: str, fault: str, hosts: Sequence[Host], port: int, uid: int = USER_UID) -> list[Program]:
        """Starts train.py under torchrun, with one rank on each host, and returns once all are training."""
        programs = []
        for number, host in enumerate(hosts):
            torchrun = [
                "/usr/bin/python3",
                "-m",
                "torch.distributed.run",
                f"--nnodes={len(hosts)}",
                f"--node_rank={number}",
            ]
            torchrun += [f"--master_addr={hosts[0].address}", f"--master_port={port}", f"--rdzv_id={job}"]
            # Debian's torch cannot read its own defaults for these two on Python 3.11.
            torchrun += ["--redirects=1", "--tee=1", "--monitor_interval=1"]
            environment = [
                "env",
                "GLOO_SOCKET_IFNAME=data",
                "OMP_NUM_THREADS=1",
                f"TMPDIR={give(self.folder / str(uid), uid)}",
            ]
            programs.append(host.launch(f"{job}-{port}", [*environment, *torchrun, "train.py", fault], uid))
        for program in programs:
            program.wait_for("training")
        return programs

    def get(self, path: str, *options: str, network: Network | None = None) -> bytes:
        """The password is given on stdin, where other users cannot see it."""
        command = [
            *(network or self.network).enter,
            "curl",
            "--silent",
            "--noproxy",
            "*",
            "--config",
            "-",
            *options,
            f"{PAGES}/{path}",
        ]
        return subprocess.run(command, input=f"user = admin:{self.password}".encode(), capture_output=True).stdout

    def rows(self, table: str, query: str = "") -> list[Any]:
        return list(json.loads(self.get(f"{table}.json?{query}") or "{}").get(table, []))

    def verdict(self, job: str) -> Any:
        return wait_until(
            f"{job} has a verdict", lambda: [row for row in self.rows("jobs", f"job={job}") if row["settled"]]
        )[0]

    def sql(self, statement: str) -> str:
        command = ["psql", "--no-psqlrc", "--set=ON_ERROR_STOP=1", "-qAt", self.database]
        return subprocess.check_output(command, input=statement, text=True).strip()
