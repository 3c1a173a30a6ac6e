"""The uplink and the hub, with the real NATS, PostgreSQL, agents and PyTorch. Each class has a fleet of its own."""

import asyncio
import json
import os
import signal
import subprocess
import sys
import time
import unittest
from pathlib import Path

TESTS = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(TESTS.parent / "scripts/fleet"))

from lab import HUB_UID, PAGES, UPLINK_UID, USER_UID, Lab, Network, as_user, give, wait_until  # noqa: E402
from simulated import PART_SIZE, SimulatedNode, incident  # noqa: E402

BUILD = Path(os.environ.get("BUILD_DIR", TESTS.parent / "build"))
NODES = ["node1", "node2", "node3", "login"]


class FleetTest(unittest.TestCase):
    hub_flags = []

    @classmethod
    def setUpClass(cls):
        cls.lab = cls.enterClassContext(Lab(BUILD))
        cls.told = give(cls.lab.folder / "told", HUB_UID)
        command = f'cd {cls.told}; cat >"$TRACE_GPU_JOB.json"; echo "$TRACE_GPU_JOB $TRACE_GPU_BLAMED_HOST" >>all'
        cls.lab.start_servers(NODES, ["--login-nodes", "log*", "--on-incident", command, *cls.hub_flags])

    def run(self, result=None):
        known = len(result.failures + result.errors)
        super().run(result)
        for program in self.lab.programs if len(result.failures + result.errors) > known else []:
            if program.log.stem.endswith(("hub", "uplink", "agent")):
                print(f"== {program.log.name}\n{program.output()[-1500:]}")

    def announcements(self, job):
        def lines():
            text = (self.told / "all").read_text() if (self.told / "all").exists() else ""
            return [line.split() for line in text.splitlines() if line.startswith(job + " ")]

        return wait_until(f"{job} is announced", lines)

    def assert_verdict(self, job, **expected):
        verdict = self.lab.verdict(job)
        self.assertEqual(
            {key: verdict[key] for key in expected}, expected, self.lab.get(f"job-{verdict['id']}.txt").decode()
        )
        return verdict


class Failures(FleetTest):
    """Only node1 watches for hangs, so what the others show of one is what the hub has asked of them."""

    @classmethod
    def setUpClass(cls):
        super().setUpClass()
        cls.hosts = [cls.lab.add_host(name, ["--hang-after", "8s" if name == "node1" else "1h"]) for name in NODES[:3]]
        cls.login = cls.lab.add_host("login", None)

    def tearDown(self):
        for host in self.hosts:
            host.end_jobs()

    def assert_once(self, job, programs):
        """All that the job's hosts say, up to its last process's end, is one failure."""
        for program in programs:
            program.process.wait()
        for host in self.hosts:
            host.ask("list")
        self.assertEqual(self.login.ask("report", "--job", job).returncode, 0)
        self.assertEqual(len(self.lab.rows("jobs", f"job={job}")), 1)
        self.assertEqual(len(self.announcements(job)), 1)

    def test_1_exception_is_one_verdict_for_its_user_and_for_the_operator(self):
        programs = self.lab.train("raises", "exception", self.hosts, 29501)
        verdict = self.assert_verdict("raises", cause="python-exception", host="node3", rank=2, nodes=3, blame="job")
        self.assert_once("raises", programs)
        self.assertEqual(len(json.loads((self.told / "raises.json").read_text())["recordings"]), 3)
        for host in (self.login, self.hosts[0]):
            self.assertIn("First to fail: rank 2 on node3", host.ask("report", "--job", "raises").stdout)
            stranger = host.ask("report", "--job", "raises", uid=USER_UID + 1)
            self.assertEqual((stranger.returncode, stranger.stdout), (1, ""))
            self.assertIn("no job raises of yours", stranger.stderr)
            self.assertEqual(json.loads(host.ask("list", "--fleet", "--json", uid=USER_UID + 1).stdout), {"jobs": []})
        self.assertRegex(self.login.ask("list", "--fleet", "--node", "node2").stdout, "raises.*node3.*KeyError")
        self.assertIn("python-exception", self.login.ask("list", "--fleet", "causes").stdout)
        self.assertIn("needs sudo", self.login.ask("list", "--fleet", "nodes").stderr)

        download = self.lab.get(f"job-{verdict['id']}.tgpu")
        again = subprocess.run([self.lab.trace_gpu, "report", "-"], input=download, capture_output=True)
        self.assertEqual(again.stdout, self.lab.get(f"job-{verdict['id']}.txt"))
        self.assertIn(b"look_up_label", self.lab.get(f"job-{verdict['id']}.pftrace"))

    def test_2_crash(self):
        programs = self.lab.train("crashes", "crash", self.hosts[::-1], 29502)
        self.assert_verdict("crashes", cause="null-pointer", host="node1", rank=2, root=True)
        self.assert_once("crashes", programs)

    def test_3_hang_is_followed_to_a_host_that_reported_nothing(self):
        self.lab.train("hangs", "hang", self.hosts, 29503)
        self.assert_verdict("hangs", cause="deadlock", host="node3", rank=2, action="fix")
        snapshot = self.login.ask("snapshot", "--job", "hangs", "-d", "1s")
        self.assertRegex(snapshot.stdout, r"rank 2 on node3 holds up ranks 0, 1: a deadlock", snapshot.stderr)
        self.assertEqual(self.login.ask("snapshot", "--job", "hangs", uid=USER_UID + 1).returncode, 1)
        self.assertEqual(len(self.lab.rows("jobs", "job=hangs")), 1)

    def test_3_slow_rank_is_found_across_hosts_and_is_no_failure(self):
        self.lab.train("lags", "slow", self.hosts, 29508)
        snapshot = self.login.ask("snapshot", "--job", "lags", "-d", "2s")
        self.assertRegex(
            snapshot.stdout, r"(?s)rank 2 on node3 holds up ranks 0 and 1.*wait_for_shard", snapshot.stderr
        )
        self.assertEqual(self.lab.rows("jobs", "job=lags"), [])

    def test_4_rank_that_ended_well_is_found_on_a_host_with_no_incident(self):
        self.lab.train("leaves", "early-exit", self.hosts, 29504)
        self.assertIn("rank 2 on node3 finished", self.assert_verdict("leaves", cause="rank-ended")["summary"])

    def test_5_restarts_are_no_failure_and_a_cut_link_is(self):
        self.lab.train("cut", "none", self.hosts, 29505)
        host = self.hosts[1]
        for program in (host.uplink, host.agent):
            program.stop()
        wait_until("it is silent", lambda: [row for row in self.lab.rows("agents") if row["state"] == "silent"])
        for program in (host.agent, host.uplink):
            program.start()
        host.uplink.wait_for("following the agent", 2)
        self.assertIn("No hang was found", self.login.ask("snapshot", "--job", "cut", "-d", "1s").stdout)
        self.assertEqual(self.lab.rows("jobs", "job=cut"), [])
        host.set_link("data", "down")
        self.addCleanup(host.set_link, "data", "up")
        self.assert_verdict("cut", cause="network-fault", blame="network", blamed_host="node2")

    def test_6_host_whose_uplink_is_down_is_not_blamed_and_revises_the_verdict_later(self):
        uplink = self.hosts[2].uplink
        programs = self.lab.train("late", "exception-when-told", self.hosts, 29506)
        uplink.stop()
        (self.lab.folder / "now").touch()
        self.assert_verdict("late", blame="unknown", blamed_host=None, root=False)
        uplink.start()
        wait_until("it is revised", lambda: self.lab.verdict("late")["host"] == "node3")
        self.assert_verdict("late", cause="python-exception", root=True)
        self.assert_once("late", programs)

    def test_7_killed_host(self):
        self.lab.train("dies", "none", self.hosts, 29507)
        self.hosts[2].die()
        self.assert_verdict("dies", cause="host-silent", host="node3", rank=2, blame="host", action="retry-elsewhere")
        self.assertEqual(self.announcements("dies"), [["dies", "node3"]])
        self.assertIn("node3", [row["node"] for row in self.lab.rows("nodes")])

    def test_8_pages_in_chromium(self):
        command = [*self.lab.network.enter, "node", TESTS / "fleet/pages.js", PAGES]
        subprocess.run(command, input=self.lab.password, text=True, check=True)


class Outages(FleetTest):
    @classmethod
    def setUpClass(cls):
        super().setUpClass()
        cls.host = cls.lab.add_host("node1")
        # The agent needs a moment to read an interpreter that it has never seen.
        cls.host.launch("first", ["/usr/bin/python3", "-c", "import time; time.sleep(2)"]).process.wait()

    def fail_jobs(self, names):
        for name in names:
            variables = [f"SLURM_JOB_ID={name}", "RANK=0", "WORLD_SIZE=1"]
            self.host.launch(name, ["env", *variables, "/usr/bin/python3", "-c", "import time; time.sleep(0.3); 1 / 0"])

    def survive(self, name, program):
        jobs = [f"{name}{number}" for number in range(12)]
        counts = f"select count(*) from incidents i join failures f on f.id = i.failure where job like '{name}%'"
        self.fail_jobs(jobs[:8])
        wait_until("the first is stored", lambda: self.lab.sql(counts) != "0")
        # Each child of PostgreSQL's leads a process group of its own.
        children = Path(f"/proc/{program.process.pid}/task/{program.process.pid}/children").read_text().split()
        program.stop()
        subprocess.run(["kill", "-KILL", *children], capture_output=True)
        self.fail_jobs(jobs[8:])
        wait_until("all have failed", lambda: self.host.agent.output().count(f'"slurm_job":"{name}') == len(jobs))
        program.start()
        for job in jobs:
            self.assert_verdict(job, cause="python-exception")
            self.assertEqual(len(self.announcements(job)), 1)
        self.assertEqual(self.lab.sql(counts), "12")
        self.assertEqual(
            self.lab.sql(counts.replace("incidents", "recordings") + " and i.kind = 'incident' and missing = 0"), "12"
        )

    def test_uplink_is_killed(self):
        self.survive("uplink", self.host.uplink)

    def test_nats_is_killed(self):
        self.survive("nats", self.lab.nats)

    def test_hub_is_killed(self):
        self.survive("hub", self.lab.hub)

    def test_postgres_is_killed(self):
        self.survive("postgres", self.lab.postgres)

    def test_uplink_that_forgets_what_it_has_sent_doubles_nothing(self):
        self.fail_jobs(["forgotten"])
        self.lab.verdict("forgotten")
        self.host.uplink.stop(signal.SIGTERM)
        sent = Path(f"{self.host.store}-uplink/sent.json")
        sent.unlink()
        self.host.uplink.start()
        wait_until("it has sent all again", sent.exists)
        self.assertEqual([row["revision"] for row in self.lab.rows("jobs", "job=forgotten")], [1])
        self.assertEqual(len(self.announcements("forgotten")), 1)


class Safety(FleetTest, unittest.IsolatedAsyncioTestCase):
    hub_flags = ["--keep-age", "30d"]

    async def node(self, name):
        asyncio.get_running_loop().set_debug(False)
        with self.lab.network.entered():
            node = await SimulatedNode(name).connect(self.lab.identities / "nodes" / name)
        self.addCleanup(node.writer.close)
        return node

    def metric(self, name):
        return int(self.lab.get("metrics").decode().split(f"\ntracegpu_hub_{name} ")[1].split()[0])

    async def test_node_can_neither_speak_for_another_nor_read_its_data(self):
        first, second = await self.node("node1"), await self.node("node2")
        second.publish("store", b"{}\n", as_node="node1")
        second.publish("down", b"{}\n", as_node="node1")
        second.writer.write(b"SUB trace-gpu.> 2\r\nSUB trace-gpu.down.node1 3\r\nPUB $JS.API.STREAM.NAMES 0\r\n\r\n")
        recording = (TESTS / "golden/recordings/exception.tgpu").read_bytes()
        await first.report(incident("private"), recording)
        await second.report(incident("forged", blamed_host="node1", blame="host"), recording)
        self.assertEqual(["Permissions Violation" in error for error in second.errors], [True] * 5)
        forged = self.assert_verdict("forged", host="node2", blamed_host="node2")
        self.assertIn(b"claims to be of another node", self.lab.get(f"job-{forged['id']}"))
        self.assert_verdict("private", host="node1", cause="python-exception")

        async def ask(node, uid, **question):
            return await node.ask("live", {"type": "question", "uid": uid, "question": question})

        own = await ask(first, 1000, type="job", job="private")
        part = {"type": "part", "recording": own["recordings"][0][0], "part": 0}
        self.assertNotIn("error", await ask(first, 1000, **part))
        for node, uid in ((second, 0), (second, 1000), (first, 1001)):
            self.assertEqual((await ask(node, uid, type="job", job="private"))["state"], "not-seen")
            self.assertIn("error", await ask(node, uid, **part))
            self.assertIn("error", await ask(node, uid, type="failure", failure=own["failure"]))

    async def test_bad_messages_are_refused_and_counted_and_stop_nothing(self):
        node = await self.node("node1")
        before = self.metric("refused_messages_total")
        for channel in ("live", "store"):
            for payload in (b"", b"\xff\n", b'{"a":' + b"[" * 5000 + b"\n", b'{"type":"beat","boot":7}\n'):
                node.publish(channel, payload)
        self.assertIn("error", await node.report(incident("bad", pid="seven")))
        self.assertIn("error", await node.report(incident("bad", time=time.time() + 1e6)))
        head = {"type": "incident", "incident": incident("bad"), "part": 0, "parts": 1}
        self.assertIn("error", await node.ask("store", head, bytes(PART_SIZE + 1)))
        self.assertIn("error", await node.ask("store", {**head, "parts": 129}, b"x"))
        wait_until("all are counted", lambda: self.metric("refused_messages_total") >= before + 12)
        self.assertEqual(self.lab.rows("jobs", "job=bad"), [])
        await node.report(incident("damaged"), os.urandom(PART_SIZE + 9))
        self.assert_verdict("damaged", cause="null-pointer")

    async def test_text_of_a_job_stays_text(self):
        text = "<script>alert(1)</script>\"'); drop table failures; --\x00\x1b[2J"
        await (await self.node("node1")).report(
            incident("hostile", names=["hostile", text], summary=text, user=text, finding=text)
        )
        verdict = self.lab.verdict("hostile")
        self.assertIn("drop table failures", verdict["summary"])
        for page in ("jobs", "causes", f"job-{verdict['id']}", "jobs?job=%22%3E%3Cscript%3E", "jobs?%3Cscript%3E=1"):
            html = self.lab.get(page)
            self.assertIn(b"&lt;script&gt;", html, page)
            self.assertNotIn(b"<script", html, page)

    async def test_crash_loop_raises_no_node(self):
        looping, shared = await self.node("node3"), await self.node("login")
        gpu = {"blame": "host", "blamed_host": "itself", "blamed_gpu": "0000:3b:00"}
        for number in range(30):
            await looping.report(incident(f"loop{number}", pid=number, **gpu))
        for uid in (1, 2):
            await shared.report(incident(f"user{uid}", pid=uid, uid=uid, **gpu))
        self.lab.verdict("user2")
        self.lab.verdict("loop29")
        ranked = [(row["node"], row["users"], row["counted"]) for row in self.lab.rows("gpus")]
        self.assertEqual(ranked, [("login", 2, 2), ("node3", 1, 1)])
        self.assertEqual(self.lab.sql("select node from nodes limit 1"), "login")

    async def test_job_that_runs_again_under_its_name_has_a_verdict_of_its_own(self):
        node, now = await self.node("node1"), time.time()
        for pid, started, failed in ((1, 90, 60), (2, 90, 59), (3, 30, 0)):
            await node.report(
                incident("again", job_key="slurm/9", pid=pid, process_started=now - started, time=now - failed)
            )
        self.assertEqual([row["pid"] for row in self.lab.rows("jobs", "job=again")], [3, 1])

    async def test_retention_is_bounded_by_age_and_size(self):
        node = await self.node("node1")
        await node.report(incident("ancient", time=time.time() - 31 * 86400))
        self.assertEqual(self.lab.rows("jobs", "job=ancient"), [])
        await node.report(incident("old", time=time.time() - 20 * 86400))
        for name in ("large", "newest"):
            await node.report(incident(name), bytes(2 * PART_SIZE))
        kept = (
            "select string_agg(job || '=' || (select count(*) from recordings where failure = f.id), ' ' order by id)"
        )
        kept += " from failures f where job in ('old', 'large', 'newest')"
        self.assertEqual(
            self.lab.sql(f"begin; select expire('10 days', 2 << 20); {kept}; rollback"), "large=0 newest=1"
        )

    def test_pages_need_the_password_and_the_services_refuse_what_is_unsafe(self):
        def status(path, *options):
            return self.lab.get(path, "--output", "/dev/null", "--write-out", "%{http_code}", *options)

        for path in ("jobs", "jobs.json", "job-1.tgpu", "metrics"):
            self.assertEqual(status(path, "--user", "admin:guess"), b"401")
        self.assertEqual([status("jobs"), status("jobs?since=soon"), status("job-999999")], [b"200", b"400", b"404"])
        self.assertEqual(status("healthz", "--user", ":"), b"200")

        def refusal(*command):
            outcome = subprocess.run(
                [*self.lab.network.enter, *command, "--config", "/dev/null"], capture_output=True, text=True, timeout=60
            )
            self.assertEqual(outcome.returncode, 2, outcome.stderr)
            return outcome.stderr

        give(self.lab.folder / "none-uplink", UPLINK_UID)
        uplink = [self.lab.trace_gpu, "uplink", "--store", self.lab.folder / "none"]
        self.assertIn("must not be root", refusal(*uplink))
        self.assertIn("needs TLS", refusal(*as_user(UPLINK_UID), *uplink, "--nats", "nats://10.80.0.254:4222"))
        self.assertIn("is not a name", refusal(*as_user(UPLINK_UID), *uplink, "--host", "node.>"))
        self.lab.sql("insert into migrations values (99)")
        self.addCleanup(self.lab.sql, "delete from migrations where version = 99")
        self.assertIn("use a newer hub", refusal(self.lab.trace_gpu, "hub", "--database", self.lab.database))

    def test_database_of_version_1_opens_whole(self):
        self.lab.sql("create database sample")
        database = self.lab.database.replace("dbname=postgres", "dbname=sample")
        dump = subprocess.check_output(["zstdcat", TESTS / "recordings/hub-1.sql.zst"])
        subprocess.run(
            ["psql", "-Xq", "--set=ON_ERROR_STOP=1", database], input=dump, check=True, stdout=subprocess.DEVNULL
        )
        # With a network of its own it finds no NATS, and takes nothing from this fleet's hub.
        alone = Network(self.lab, "sample")
        flags = [
            "--config",
            "/dev/null",
            "--database",
            database,
            "--password-file",
            self.lab.identities / "hub/password",
        ]
        self.lab.start("sample", [*alone.enter, self.lab.trace_gpu, "hub", *flags, "--keep-age", "36500d"]).wait_for(
            "is running"
        )
        report = json.loads(self.lab.get("job-1.json", network=alone))
        self.assertEqual(
            (len(report["recordings"]), report["incidents"][0]["findings"][0]["id"]), (3, "python-exception")
        )


if __name__ == "__main__":
    unittest.main()
