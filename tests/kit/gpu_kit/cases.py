"""Every case. They start in the order of CASES, so if time runs out the last ones are not run."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from . import checks
from .case import UNTRACED, Case
from .checks import cuda_error, healthy, python_frame, recorder, suspect

ILLEGAL_ADDRESS, ASSERT = 700, 710
ABORTED, SEGFAULTED, ALARMED = 134, 139, 142
# Python exits with 1 on an exception, unless a destructor that calls CUDA aborts it first.
RAISED = (1, ABORTED)

TORCH, TRITON = ("torch",), ("torch", "triton")
RECORDERS = (UNTRACED, "cupti", "uprobes")

LOCAL_NCCL = {"NCCL_SOCKET_IFNAME": "lo", "NCCL_IB_DISABLE": "1", "NCCL_RAS_ENABLE": "0"}

# --gpu-dumps adds the newer flags where the driver knows them. These are the ones that driver 575 has.
OLDER_DUMP_FLAGS = {
    "CUDA_COREDUMP_GENERATION_FLAGS": "skip_nonrelocated_elf_images,skip_global_memory,skip_shared_memory,"
    "skip_local_memory,skip_constbank_memory,skip_abort"
}
DUMPING = ("--gpu-dumps",)


def index_assert(name: str, how: str, modes: tuple[str, ...] = Case.modes, attach_after: str = "") -> Case:
    return Case(
        name,
        ("index_assert.py", how),
        (recorder, cuda_error(ASSERT), python_frame("failing_step")),
        RAISED,
        prints="device-side assert triggered",
        needs=TORCH,
        modes=modes,
        attach_after=attach_after,
    )


def triton_fault(how: str, check: checks.Check, modes: tuple[str, ...] = Case.modes, blocking: bool = False) -> Case:
    return Case(
        "triton-blocking" if blocking else f"triton-{how}",
        ("triton_fault.py", how),
        (recorder, cuda_error(ILLEGAL_ADDRESS), python_frame("failing_step"), check),
        RAISED,
        prints="illegal memory access",
        needs=TRITON,
        environment={"CUDA_LAUNCH_BLOCKING": "1"} if blocking else {},
        modes=modes,
    )


def bad_write(how: str, place: str) -> Case:
    return Case(
        f"write-{how}",
        ("bad_write.cu", how),
        (recorder, cuda_error(ILLEGAL_ADDRESS), suspect("write_one"), checks.xid_address(place, "bad_write.cu")),
        (1,),
        prints="cudaErrorIllegalAddress",
    )


PYTORCH_CASES = [
    Case(
        "profiled-training",
        ("profiled_training.py",),
        (recorder, healthy, checks.launches_seen, checks.profiler_has_gpu_events),
        prints="trained",
        needs=TORCH,
    ),
    index_assert("assert-item", "item"),
    triton_fault("eager", suspect("store_at_offset")),
    triton_fault("eager", checks.culprit("store_at_offset"), blocking=True),
    triton_fault("graph", suspect("cuGraphLaunch")),
    Case("forked-worker", ("forked_worker.py",), (recorder, checks.forked_child), RAISED, "DataLoader worker", TORCH),
    Case(
        "host-copy", ("host_copy.py",), (recorder, checks.device_pointer_on_host), (SEGFAULTED,), "copying", ("cupy",)
    ),
    Case(
        "expandable-segments",
        ("shared_tensor.py",),
        (recorder, healthy, checks.memory_shared),
        prints="shared",
        needs=TORCH,
        environment={"PYTORCH_CUDA_ALLOC_CONF": "expandable_segments:True"},
    ),
    Case(
        "nccl",
        ("nccl_alone.py",),
        (recorder, healthy, checks.collectives_counted),
        prints="reduced",
        needs=TORCH,
        environment=LOCAL_NCCL,
    ),
    Case(
        "nccl-unfinished",
        ("nccl_unfinished.py",),
        (recorder, checks.collective_unfinished),
        (ABORTED,),
        prints="queued",
        needs=TORCH,
        environment=LOCAL_NCCL,
        modes=(UNTRACED, "auto"),
        alone=True,
    ),
    index_assert("attach-to-torch", "wait", attach_after="warmed up"),
    index_assert("assert-cpu", "cpu", RECORDERS),
    index_assert("assert-later-launch", "launch", RECORDERS),
    triton_fault("past-the-end", checks.xid_address("past-end", "triton_fault.py"), RECORDERS),
]

# These use only the driver API, so they run on the doubles too.
DRIVER_CASES = [
    Case(
        "sticky-error",
        ("cuda_scenarios", "sticky_error"),
        (recorder, cuda_error(ILLEGAL_ADDRESS), suspect("bad_store")),
        (1,),
    ),
    # A launch on a destroyed stream is undefined: the driver may crash, refuse it or run it.
    Case(
        "destroyed-stream", ("cuda_scenarios", "stale_stream"), (recorder, checks.destroyed_stream), tuple(range(256))
    ),
    Case("host-read", ("cuda_causes", "device-pointer"), (recorder, checks.device_pointer_on_host), (SEGFAULTED,)),
    Case("forked-child", ("cuda_scenarios", "after_fork"), (recorder, checks.forked_child), (1,), modes=RECORDERS),
    Case(
        "shared-stream",
        ("cuda_scenarios", "shared_stream"),
        (recorder, healthy, checks.stream_shared_by_four),
        modes=RECORDERS,
    ),
    Case(
        "exported-handle",
        ("cuda_scenarios", "exported_handle"),
        (recorder, healthy, checks.memory_shared, checks.imports_joined),
        modes=RECORDERS,
    ),
    Case(
        "attach-to-native",
        ("cuda_scenarios", "paused_sticky_error"),
        (recorder, cuda_error(ILLEGAL_ADDRESS), suspect("bad_store")),
        (1,),
        modes=RECORDERS,
        attach_after="set up",
    ),
]

WATCHING = ("--hang-after", "4s")
ONE_RANK = {"RANK": "0", "WORLD_SIZE": "1"}


def waits(name: str, job: tuple[str, str], check: checks.Check, status: int, **rest: Any) -> Case:
    needs = TORCH if job[0].endswith(".py") else ()
    return Case(name, job, (check,), (status,), needs=needs, modes=("auto",), **rest)


ENDLESS, ON_ITS_GPU = ("cuda_waits", "endless"), checks.hang("waits-for-gpu", "wait_for_kernel")
HANG_CASES = [
    waits("hang-snapshot", ENDLESS, ON_ITS_GPU, ALARMED, snapshot_after="waiting"),
    waits(
        "where-time-goes",
        ("nccl_waits.py", "busy"),
        checks.time_on_gpu,
        0,
        snapshot_after="running",
        environment={**LOCAL_NCCL, **ONE_RANK},
    ),
    waits("hang-after", ENDLESS, ON_ITS_GPU, ALARMED, flags=WATCHING),
    waits(
        "agent-on-torch",
        ("nccl_waits.py", "busy"),
        healthy,
        0,
        flags=WATCHING,
        under_agent=True,
        environment={**LOCAL_NCCL, **ONE_RANK},
    ),
    waits(
        "agent-on-native", ("cuda_waits", "busy"), healthy, 0, flags=WATCHING, under_agent=True, environment=ONE_RANK
    ),
    waits(
        "absent-rank",
        ("nccl_waits.py", "absent"),
        checks.hang("rank-not-seen", "rank 1"),
        ALARMED,
        flags=WATCHING,
        environment={**LOCAL_NCCL, "RANK": "0", "WORLD_SIZE": "2"},
    ),
    waits("watchdog", ("nccl_waits.py", "timeout"), checks.hang("waits-for-gpu", "timeout"), 1, environment=LOCAL_NCCL),
]

RUNTIME_CASES = [bad_write("after-free", "freed"), bad_write("past-the-end", "past-end")]


def with_dump(name: str, kernel: str, file: str = "", modes: tuple[str, ...] = ("auto",)) -> Case:
    """The faulting case of that name, under --gpu-dumps. It must end in the same way."""
    case = next(each for each in DRIVER_CASES + RUNTIME_CASES + PYTORCH_CASES if each.name == name)
    return replace(case, name=f"dump-{name}", checks=(checks.dump_names(kernel, file),), modes=modes, flags=DUMPING)


DUMP_CASES = [
    with_dump("write-after-free", "write_one", "bad_write.cu", ("auto", "cupti", "off")),
    with_dump("sticky-error", "bad_store"),
    with_dump("assert-item", "index"),
    with_dump("triton-graph", "store_at_offset", "triton_fault.py"),
    with_dump("triton-eager", "store_at_offset", "triton_fault.py"),
    with_dump("triton-blocking", "store_at_offset", "triton_fault.py"),
    with_dump("write-past-the-end", "write_one", "bad_write.cu"),
    with_dump("triton-past-the-end", "store_at_offset", "triton_fault.py"),
]

# By default the agent has no probe on launches or waits, and learns of an error through the driver's log.
AGENT_CASES = [
    Case(
        "agent-sees-error",
        ("cuda_waits", "faulting"),
        (checks.agent_logged("cuda-error"),),
        (1,),
        modes=("auto",),
        under_agent=True,
    )
]

MEASUREMENTS = [
    Case("cost-of-torch", ("cost.py",), (recorder, healthy), needs=TORCH, alone=True),
    Case(
        "out-of-memory",
        ("fill_memory.py", "0.5"),
        (checks.neighbour_named,),
        RAISED,
        prints="out of memory",
        needs=TORCH,
        modes=("auto",),
        beside=("fill_memory.py", "0.7", "hold"),
        alone=True,
    ),
    Case("cost-of-torch-dumps", ("cost.py",), needs=TORCH, modes=("off",), flags=DUMPING, alone=True),
    Case(
        "cost-of-torch-dumps-older-flags",
        ("cost.py",),
        needs=TORCH,
        environment=OLDER_DUMP_FLAGS,
        modes=("off",),
        flags=DUMPING,
        alone=True,
    ),
    Case("cost-of-calls", ("cuda_call_cost",), (recorder, checks.call_costs), modes=RECORDERS, alone=True),
]

# The cases on PyTorch and Triton that repeat an earlier one with a twist come last.
CASES = (
    DRIVER_CASES
    + RUNTIME_CASES
    + DUMP_CASES[:4]
    + AGENT_CASES
    + PYTORCH_CASES[:-3]
    + HANG_CASES
    + DUMP_CASES[4:]
    + PYTORCH_CASES[-3:]
    + MEASUREMENTS
)
