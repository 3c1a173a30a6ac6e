#!/usr/bin/env python3
"""real_job.py PYTHON: the CPU time that each tracer adds to training_job.py, as a share of the job's own.

PYTHON needs PyTorch. Everything runs in a network namespace of its own. The job and the tracer are sampled with perf,
and a sample is the tracer's if it is in the tracer's process, or has a hook or a ptrace stop on its stack.
"""

import os
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from agent import make_cgroup
from whole_job import HERE, TRACE_GPU

HERTZ, SECONDS = 2000, 30
HOOKS = (
    "bpf_trace_run",
    "bpf_prog_",
    "perf_event_mmap",
    "syscall_trace_e",
    "trace_syscall_",
    "perf_syscall_",
    "ptrace_",
)
# It keeps the path of each failed open and prints each rename, which is less than trace-gpu gathers.
BPFTRACE = """
t:syscalls:sys_enter_openat /cgroup == $1/ { @path[tid] = args->filename; }
t:syscalls:sys_exit_openat /cgroup == $1 && args->ret < 0/ { @failed[tid] = str(@path[tid]); }
t:raw_syscalls:sys_exit /cgroup == $1 && args->ret < 0/ { @error[tid] = args->ret; }
t:syscalls:sys_enter_rename /cgroup == $1/ { printf("%s\\n", str(args->oldname)); }
"""


def measure(tracer: str, cgroup: Path) -> str:
    with tempfile.TemporaryDirectory() as folder:
        job = ["sh", "-c", f'echo $$ >{cgroup}/cgroup.procs; exec "$@"', "sh", sys.argv[1]]
        job += [str(HERE / "training_job.py"), folder]
        command = {
            "trace-gpu": [TRACE_GPU, "--", *job],
            "strace": ["strace", "-f", "--seccomp-bpf", "-Z", "-o", "/dev/null", "-e", "%file,%net,%desc", *job],
            "bpftrace": ["sh", "-c", '"$@" & exec bpftrace -e "$SCRIPT" "$CGROUP"', "sh", *job],
        }[tracer]
        variables = {"OMP_NUM_THREADS": "1", "GLOO_SOCKET_IFNAME": "lo", "SCRIPT": BPFTRACE}
        variables["CGROUP"] = str(cgroup.stat().st_ino)
        process = subprocess.Popen(command, stdout=subprocess.PIPE, env=os.environ | variables, cwd=folder)
        assert process.stdout
        while b"checkpoint" not in process.stdout.readline():
            assert process.poll() is None, f"{tracer} has ended"

        def own_seconds() -> float:
            tasks = Path(f"/proc/{process.pid}/task").iterdir()
            return sum(int((task / "schedstat").read_text().split()[0]) for task in tasks) / 1e9

        before = own_seconds()
        perf = ["perf", "record", "-q", "-e", "cpu-clock", "-F", str(HERTZ), "-g", "-a", "-G", cgroup.name]
        subprocess.run([*perf, "-o", f"{folder}/samples", "sleep", str(SECONDS)], check=True)
        own = own_seconds() - before
        process.send_signal(signal.SIGKILL)
        (cgroup / "cgroup.kill").write_text("1")
        process.wait()
        time.sleep(1)
        script = subprocess.check_output(["perf", "script", "-i", f"{folder}/samples", "-F", "ip,sym"], text=True)
    samples = script.strip().split("\n\n")
    hooks = sum(any(name in sample for name in HOOKS) for sample in samples) / HERTZ
    work = len(samples) / HERTZ - hooks
    return f"{(hooks + own) / work:.2%}: in the job {hooks / work:.2%}, its own process {own / work:.2%}"


def main() -> None:
    if "OWN_NETWORK" not in os.environ:
        inside = 'ip link set lo up; mount -t tracefs none /sys/kernel/tracing; OWN_NETWORK=1 exec "$@"'
        os.execvp("unshare", ["unshare", "-nm", "sh", "-c", inside, "sh", sys.executable, *sys.argv])
    cgroup = make_cgroup()
    try:
        for tracer in sys.argv[2:] or ("trace-gpu", "bpftrace", "strace"):
            print(f"{tracer}: {measure(tracer, cgroup)}", flush=True)
    finally:
        cgroup.rmdir()


if __name__ == "__main__":
    main()
