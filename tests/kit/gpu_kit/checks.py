"""What the reports of the cases must say. A check returns at once in a mode that cannot show what it looks for."""

from __future__ import annotations

import json
from typing import Callable

from .case import RINGS, UNTRACED, Json, Run, expect

Check = Callable[[Run], None]


def _processes(run: Run) -> list[Json]:
    expect(run.report["cuda_processes"], "no process was seen to use CUDA")
    return list(run.report["cuda_processes"])


def _calls(process: Json) -> list[Json]:
    return [call for thread in process["threads"] for call in thread["recent"]]


def recorder(run: Run) -> None:
    """The recorder is the one that was asked for. `auto` leaves CUPTI to the job's own profiler."""
    if run.mode == "off":
        expect(not run.report["cuda_processes"], "CUDA was recorded under --cuda off")
    if not run.records_cuda:
        return
    process = _processes(run)[0]
    run.facts["gaps"] = process["gaps"]
    wanted = {RINGS: "cupti", "auto": "uprobes"}.get(run.mode, run.mode)
    expect(process["recorder"] == wanted, f"the recorder was {process['recorder']}: {process['why']}")


def healthy(run: Run) -> None:
    if run.mode == UNTRACED:
        return
    kinds = [incident["kind"] for incident in run.report["incidents"]]
    expect(not kinds, f"a healthy job has incidents: {kinds}")
    for process in run.report["cuda_processes"]:
        expect(not process["stale_uses"], "a healthy job is said to have used a destroyed handle")


def hang(finding: str, words: str) -> Check:
    def check(run: Run) -> None:
        if run.has_bpf:
            best = run.incident("hang")["findings"][0]
            expect(
                best["id"] == finding and words in json.dumps(best), f"the finding is {best['id']}: {best['summary']}"
            )

    return check


def time_on_gpu(run: Run) -> None:
    """A snapshot's samples find the job waiting for its GPU, and NVML gives that GPU's clock."""
    healthy(run)
    if run.has_bpf:
        expect(run.report.get("time_shares"), "the job was not sampled")
        rank = run.report["time_shares"][0]
        run.facts.update(shares=rank["shares"], clocks=rank["gpu"])
        expect(rank["shares"]["gpu"] > 0.8, f"it waited for the GPU in {rank['shares']['gpu']:.0%} of the samples")
        expect(rank["gpu"] and rank["gpu"]["mhz"] > 0, "NVML gave no clock for its GPU")


def launches_seen(run: Run) -> None:
    if run.records_cuda:
        calls = [call["call"] for process in _processes(run) for call in _calls(process)]
        expect(any(call.startswith("cuLaunchKernel") for call in calls), "no launch is among the last calls")


def _only_nccl_rank(run: Run) -> Json:
    known = [each for each in run.report.get("communicators", []) if each["id"] and each["size"] == 1]
    expect(len(known) == 1, f"{len(known)} communicators of one rank were seen to be made")
    expect(not known[0]["behind"] and not known[0]["mismatch"], "a rank is said to be out of step with itself")
    return known[0]["ranks"][0]


def collectives_counted(run: Run) -> None:
    """For jobs/nccl_alone.py. NCCL is probed only where uprobes are allowed."""
    if run.mode not in ("auto", "uprobes"):
        return
    rank = _only_nccl_rank(run)
    run.facts["collectives"] = rank["collectives"]
    expect(rank["collectives"] >= 30, f"{rank['collectives']} of 30 collectives were counted")
    calls = {(call["operation"], call.get("bytes")) for call in rank["recent"]}
    wanted = {(operation, 4 << 20) for operation in ("AllReduce", "Broadcast", "AllGather")}
    expect(wanted <= calls, f"the last calls are {calls}")


def collective_unfinished(run: Run) -> None:
    """For jobs/nccl_unfinished.py, whose collectives have 1,024 elements until the GPU is kept busy, and 2,048 then."""
    if run.mode == UNTRACED:
        return
    oldest = _only_nccl_rank(run)["oldest_unfinished"]
    expect(oldest and oldest["count"] == 2048, f"the oldest collective that is not known to have finished is {oldest}")
    expect("oldest_unfinished_launch" in run.incident("crash")["cuda"], "no launch is said to be unfinished")


def profiler_has_gpu_events(run: Run) -> None:
    """A user who asks for CUPTI by name gives up the profiler's subscriber slot."""
    if run.mode not in ("cupti", RINGS):
        expect(run.facts.get("gpu_events"), "torch.profiler has no GPU events")


def cuda_error(result: int) -> Check:
    def check(run: Run) -> None:
        if not run.records_cuda:
            return
        incident = run.incident("cuda-error")
        call = incident["cuda_error"]["call"]
        run.facts["error_from"] = call["call"]
        expect(call["result"] == result, f"the error is {call['result']}, and not {result}")
        for finding in incident["findings"]:
            blames_hardware = finding["confidence"] != "possible" and "usually the hardware's" in finding["advice"]
            expect(not blames_hardware, f"the job's own bug is put down to the hardware: {finding['summary']}")

    return check


def python_frame(function: str) -> Check:
    def check(run: Run) -> None:
        if run.records_cuda and run.has_bpf:
            frames = [frame for thread in run.incident("cuda-error")["threads"] for frame in thread["frames"]]
            expect(any(frame["function"] == function for frame in frames), f"{function} is not on the error's stack")

    return check


def suspect(name: str) -> Check:
    """The kernel or the call is among the work that was queued before the error, or is the call that failed."""

    def check(run: Run) -> None:
        if run.records_cuda:
            error = run.incident("cuda-error")["cuda_error"]
            expect(name in json.dumps([error["call"], error["unsynchronized"]]), f"{name} is not among the suspects")

    return check


def culprit(kernel: str) -> Check:
    def check(run: Run) -> None:
        if run.records_cuda:
            incident = run.incident("cuda-error")
            named = incident["cuda_error"]["culprit"] or {}
            expect(named.get("kernel") == kernel, f"the culprit is {named.get('kernel', named.get('call'))}")
            expect(kernel in json.dumps(incident["findings"]), f"no finding names {kernel}")

    return check


def xid_address(place: str, file: str) -> Check:
    """If the kernel log shows the job's Xid 31, its address is joined to an allocation that was made in `file`."""

    def check(run: Run) -> None:
        if not run.records_cuda:
            return
        incident = run.incident("cuda-error")
        own = [xid for xid in incident["cuda"]["xids"] if xid["code"] == 31 and xid["concerns"] == "process"]
        if not own:
            named = [xid for xid in run.report["xids"] if xid["code"] == 31 and xid["pid"] == incident["pid"]]
            expect(not named, "the job's Xid 31 was read, and is not in its incident")
            run.facts["xid_31"] = "none was logged for this process"
            return
        run.facts["xid_31"] = incident["findings"][0]["summary"]
        memory = [each for each in own[0]["memory"] if each["place"] == place]
        expect(memory, f"the address {own[0]['address']} was not found to be {place}")
        # Only uprobes copy the stack of an allocation.
        if run.mode in ("auto", "uprobes"):
            expect(file in (memory[0]["site"] or ""), f"the allocating line is {memory[0]['site']}")

    return check


def forked_child(run: Run) -> None:
    if not run.records_cuda:
        return
    parent, *others = _processes(run)
    children = [each for each in others if each["inherited"]] if run.has_bpf else others
    run.facts["child_calls_seen"] = sum(len(_calls(child)) for child in children)
    run.facts["child_failed_in"] = [child["failures"][0]["call"] for child in children if child["failures"]]
    if not run.has_bpf:
        return
    expect(any(child["inherited"]["pid"] == parent["pid"] for child in children), "no child inherited its CUDA")
    for incident in run.report["incidents"]:
        if incident["pid"] in [child["pid"] for child in children]:
            causes = [finding["id"] for finding in incident["findings"]]
            expect(causes[:1] == ["cuda-after-fork"], f"the child's failure is put down to {causes}")


def device_pointer_on_host(run: Run) -> None:
    if run.has_bpf:
        causes = [finding["id"] for finding in run.incident("crash")["findings"]]
        named = causes[:1] == ["device-pointer-on-host"]
        expect(named == run.records_cuda, f"the findings are {causes}")


def destroyed_stream(run: Run) -> None:
    outcome = "crashed" if (run.status or 0) > 128 else "returned"
    run.facts["stale_launch"] = outcome
    if run.records_cuda:
        uses = [use["call"]["call"] for use in _processes(run)[0]["stale_uses"]]
        run.facts["stale_launch"] = f"{outcome}, and was {'seen' if uses else 'not seen'}"
        expect(uses == ["cuLaunchKernel"], f"the uses of destroyed handles are {uses}")


def stream_shared_by_four(run: Run) -> None:
    if run.records_cuda:
        process = _processes(run)[0]
        users = [len(each["used_by"]) for each in process["live"] + process["destroyed"] if each["kind"] == "stream"]
        expect(4 in users, f"no stream has four users: they have {users}")


def memory_shared(run: Run) -> None:
    if run.records_cuda:
        shares = [share for process in _processes(run) for share in process["shares"]]
        handles = {share["direction"] for share in shares if share["kind"] == "memory handle"}
        run.facts["imports_joined"] = [share["from"] is not None for share in shares if share["direction"] == "import"]
        expect(handles == {"export", "import"}, f"of a memory handle's export and import, {handles or 'none'} was seen")


def imports_joined(run: Run) -> None:
    if run.records_cuda and run.has_bpf:
        expect(all(run.facts.get("imports_joined") or [False]), "an import is not joined to its export")


def call_costs(run: Run) -> None:
    run.facts["launch_ns"], run.facts["synchronize_ns"] = map(float, run.output.split()[:2])


def dump_names(kernel: str, file: str) -> Check:
    """Whether the driver dumps beside CUPTI is an open question, so there a dump is not required."""

    def check(run: Run) -> None:
        if not run.has_bpf:
            return
        run.facts["dump_bytes"] = sum(path.stat().st_size for path in run.folder.glob("*.nvcudmp"))
        dumps = [incident["gpu_dump"] for incident in run.report["incidents"] if incident["gpu_dump"]]
        if run.mode == "cupti" and not run.facts["dump_bytes"]:
            return
        expect(run.facts["dump_bytes"], "the driver wrote no core dump")
        expect(dumps, "the driver's core dump was not found")
        expect(not dumps[0]["trouble"], f"the core dump was not read: {dumps[0]['trouble']}")
        run.facts["dump"] = {key: dumps[0][key] for key in ("exception", "exact_pc", "block", "warps")}
        expect(kernel in (dumps[0]["kernel"] or "").lower(), f"the kernel is {dumps[0]['kernel']}")
        files = [frame["file"] or "" for frame in dumps[0]["frames"]]
        expect(not file or any(each.endswith(file) for each in files), f"the fault is placed in {files}")

    return check


def agent_logged(kind: str) -> Check:
    def check(run: Run) -> None:
        run.facts["finding"] = run.incident(kind)["finding"]

    return check


def neighbour_named(run: Run) -> None:
    best = run.incident("exception")["findings"][0]
    run.facts["finding"] = best["summary"]
    expect(best["id"] == "gpu-out-of-memory", f"the finding is {best['id']}")
    expect(f"(pid {run.facts['neighbour']})" in best["summary"], "the neighbour is not named")
