"""Tests the GPU kit's own logic on the doubles of libcuda and libcupti, from a folder that scripts/gpu-kit wrote."""

import json
import os
import signal
import subprocess
import sys
import tarfile
import tempfile
import time
import unittest
from pathlib import Path

SOURCE = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ["BUILD_DIR"])
ON_DOUBLES = ["--doubles", str(BUILD / "tests/cuda/doubles")]


def setUpModule():
    global kit
    folder = tempfile.TemporaryDirectory()
    unittest.addModuleCleanup(folder.cleanup)
    subprocess.run([SOURCE / "scripts/gpu-kit", Path(folder.name, "written"), BUILD], check=True)
    # A kit is run somewhere else than where it was written.
    kit = Path(folder.name, "written").rename(Path(folder.name, "unpacked kit"))
    sys.path.insert(0, str(kit))


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


class KitTest(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)
        self.out = self.folder / "out"

    def run_kit(self, *options):
        return subprocess.run([kit / "run", self.out, *options], capture_output=True, text=True)

    def start_own_cases(self, cases, *options):
        """`cases` is Python source. In it, `shell(name, script, ...)` makes an untraced case of a shell script."""
        source = f"""
import sys
from gpu_kit.case import Case, expect
from gpu_kit.command import main
def shell(name, script, modes=("untraced",), **rest):
    return Case(name, ("/bin/sh", "-c", script), modes=modes, **rest)
sys.exit(main({cases}, sys.argv[1:]))"""
        command = [sys.executable, "-B", "-c", source, self.out, *ON_DOUBLES, *options]
        return subprocess.Popen(command, cwd=kit, stdout=subprocess.PIPE, text=True)

    def archived(self, name):
        with tarfile.open(self.out / "gpu-kit.tar.gz") as archive:
            return archive.extractfile(f"gpu-kit/{name}").read()

    def results(self):
        return {(each["case"], each["mode"]): each for each in json.loads(self.archived("results.json"))}

    def wait_until(self, condition):
        deadline = time.monotonic() + 120
        while not condition():
            self.assertLess(time.monotonic(), deadline)
            time.sleep(0.02)

    def test_with_no_gpu_it_exits_with_77(self):
        hide_gpus = ["unshare", "--mount", "sh", "-c", 'mount -t tmpfs none /dev && exec "$@"', "sh"]
        done = subprocess.run([*hide_gpus, kit / "run", self.out], capture_output=True, text=True)
        self.assertEqual(done.returncode, 77, done.stderr)
        self.assertIn("no NVIDIA GPU", done.stderr)
        self.assertFalse(self.out.exists())

    def test_the_driver_cases_pass_in_every_mode(self):
        done = self.run_kit(*ON_DOUBLES)
        self.assertEqual(done.returncode, 0, done.stdout + done.stderr)
        self.assertEqual(os.listdir(self.out), ["gpu-kit.tar.gz"])
        results = self.results()
        for mode in ("auto", "cupti", "uprobes", "off"):
            self.assertEqual(results["sticky-error", mode]["verdict"], "ok")
            self.assertRegex(done.stdout, rf"\nok +sticky-error +{mode} ")
            self.assertTrue(self.archived(f"sticky-error/{mode}/trace.tgpu"))
        self.assertEqual(results["attach-to-native", "cupti"]["facts"]["error_from"], "cuStreamSynchronize")
        for case in ("hang-snapshot", "hang-after", "agent-on-native", "agent-sees-error", "dump-sticky-error"):
            self.assertEqual(results[case, "auto"]["verdict"], "ok")
        self.assertIn('"exception": "Warp Illegal Address"', done.stdout)
        self.assertEqual(results["nccl", "auto"]["verdict"], "skip")
        self.assertIn(b"CUDA_ERROR_ILLEGAL_ADDRESS", self.archived("sticky-error/uprobes/report.txt"))
        self.assertIn('stale_launch: "crashed, and was seen" (auto, cupti, uprobes)', done.stdout)
        self.assertRegex(done.stdout, r"cost-of-calls, uprobes: [0-9.]+ ns a cuLaunchKernel, [0-9.]+ times untraced")
        self.assertIn(b"says nothing about a GPU", self.archived("summary.txt"))

    def test_where_tracing_is_refused_the_rings_are_still_read(self):
        without_bpf = ["setpriv", "--bounding-set=-bpf,-perfmon,-sys_admin", "--inh-caps=-all"]
        done = subprocess.run([*without_bpf, kit / "run", self.out, *ON_DOUBLES], capture_output=True, text=True)
        self.assertEqual(done.returncode, 0, done.stdout + done.stderr)
        results = self.results()
        self.assertEqual(results["sticky-error", "uprobes"]["why"], "it needs BPF")
        self.assertEqual(results["sticky-error", "rings"]["facts"]["error_from"], "cuStreamSynchronize")
        self.assertEqual(results["destroyed-stream", "rings"]["facts"]["stale_launch"], "crashed, and was seen")
        self.assertGreater(results["forked-child", "rings"]["facts"]["child_calls_seen"], 0)
        self.assertIn(b"bad_store", self.archived("sticky-error/rings/report.txt"))

    def test_a_case_that_fails_in_any_way_spoils_no_other(self):
        with self.start_own_cases(
            f"""[
            shell("hangs", "sleep 1000 & echo $! >{self.folder}/hung; wait", ("untraced", "off"), seconds=2),
            shell("leaves-a-child", "sleep 1000 & echo $! >{self.folder}/left"),
            shell("wrong-status", "echo its last words; exit 3"),
            shell("wrong-report", "true", checks=(lambda run: expect(False, "it is not so"),)),
            shell("broken-check", "true", checks=(lambda run: run.report["no such key"],)),
            Case("no-such-job", ("missing",), modes=("untraced",)),
            shell("writes-too-much", "head -c 9000000 /dev/zero | tee gpu.core"),
            shell("has-a-neighbour", "true", beside=("/bin/sh", "-c", "echo ready; exec sleep 1000")),
            shell("last", "echo fact answer 42"),
            ]"""
        ) as process:
            printed = process.stdout.read()
        self.assertEqual(process.returncode, 1, printed)
        results = self.results()
        for case, words in {
            "hangs": "ran out of time",
            "wrong-status": "status was 3, after 'its last words'",
            "wrong-report": "it is not so",
            "broken-check": "TypeError",
            "no-such-job": "FileNotFoundError",
        }.items():
            self.assertEqual(results[case, "untraced"]["verdict"], "FAIL")
            self.assertIn(words, results[case, "untraced"]["why"])
        self.assertEqual(results["hangs", "off"]["verdict"], "skip")
        self.assertEqual(results["last", "untraced"]["facts"], {"answer": 42})
        self.assertIn(b"left out", self.archived("writes-too-much/untraced/gpu.core.txt"))
        self.assertLess(len(self.archived("writes-too-much/untraced/output.txt")), 1 << 20)
        self.wait_until(lambda: not is_running(results["has-a-neighbour", "untraced"]["facts"]["neighbour"]))
        for name in ("hung", "left"):
            self.wait_until(lambda: not is_running(int((self.folder / name).read_text())))

    def test_when_its_time_is_up_the_rest_is_not_run_and_counts_as_failed(self):
        cases = '[shell("hangs", "sleep 1000", seconds=1000), shell("next", "true")]'
        with self.start_own_cases(cases, "--seconds", "3", "--at-once", "1") as process:
            process.stdout.read()
        self.assertEqual(process.returncode, 1)
        self.assertIn("not run", self.results()["next", "untraced"]["why"])

    def test_a_signal_ends_the_jobs_and_still_gives_the_archive(self):
        pid_file = self.folder / "pid"
        cases = f'[shell("hangs", "echo $$ >{pid_file}; exec sleep 1000", ("off",), seconds=1000)]'
        with self.start_own_cases(cases) as process:
            self.wait_until(lambda: pid_file.exists() and pid_file.read_text())
            process.send_signal(signal.SIGTERM)
            process.stdout.read()
        self.assertEqual(process.returncode, 1)
        self.assertTrue(self.archived("hangs/off/trace.tgpu"))
        self.wait_until(lambda: not is_running(int(pid_file.read_text())))

    def test_only_the_drivers_new_lines_are_kept_from_the_kernel_log(self):
        from gpu_kit.kernel_log import DriverLines

        log_double, xid = (self.folder / "log-double", "4,9,9,-;NVRM: Xid (PCI:0000:3b:00): 31, new\n")
        log_double.write_text("4,1,1,-;NVRM: Xid (PCI:0000:3b:00): 48, old\n")
        lines = DriverLines(self.folder / "copy", str(log_double))
        with open(log_double, "a") as log:
            log.write("6,8,8,-;eth0: link is up\n" + xid)
        lines.collect()
        self.assertEqual((self.folder / "copy").read_text(), xid)

    def test_every_case_has_its_own_name_and_its_job_in_the_kit(self):
        from gpu_kit.cases import CASES

        self.assertEqual(len({case.name for case in CASES}), len(CASES))
        for case in CASES:
            self.assertTrue((kit / "jobs" / case.job[0]).is_file(), case.name)

    def test_a_folder_that_holds_something_is_not_written_to(self):
        done = subprocess.run([SOURCE / "scripts/gpu-kit", kit, BUILD], capture_output=True, text=True)
        self.assertEqual(done.returncode, 1)
        self.assertIn("is in the way", done.stderr)


if __name__ == "__main__":
    unittest.main(verbosity=2)
