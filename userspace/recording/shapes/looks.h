// How the looks at living processes are saved.
#pragma once

#include "recording/json_fields.h"

namespace tracegpu::schema {

TG_NAMES(WaitKind, {"none", none}, {"gil", gil}, {"mutex", mutex}, {"python-lock", python_lock}, {"join", join},
         {"futex", futex}, {"descriptors", descriptors}, {"file-lock", file_lock}, {"child", child}, {"path", path},
         {"sleep", sleep}, {"signal", signal});
TG_NAMES(RunState, {"runs", runs}, {"waits", waits}, {"waits-with-timeout", waits_with_timeout});
TG_NAMES(OpenKind, {"pipe", pipe}, {"tcp", tcp}, {"unix", unix_socket}, {"socket", other_socket}, {"file", file},
         {"terminal", terminal}, {"process", process}, {"other", other});
TG_NAMES(LookReason, {"trace-end", trace_end}, {"asked", asked}, {"stall", stall}, {"ending", ending});
TG_SHAPE(AwaitedDescriptor, field("number", it.number), field("to_write", it.to_write));
TG_SHAPE(Wait, field("kind", it.kind), field("object", it.object), field("type", it.type),
         field("variable", it.variable), field("owner", it.owner), field("owner_pointer", it.owner_pointer),
         field("child", it.child), field("descriptors", it.descriptors), field("path", it.path),
         field("until", it.until));
TG_SHAPE(Reading, field("time", it.time), field("stance", it.run_state), field("cpu_ns", it.cpu_ns),
         field("turns", it.turns), field("bytes", it.bytes), field("traffic", it.traffic),
         field("all_traffic", it.all_traffic), field("cuda_calls", it.cuda_calls), field("variables", it.variables),
         field("place", it.place), field("registers", it.registers), field("stack", it.stack),
         field("same_stack", it.same_stack), field("nccl_calls", it.nccl_calls), field("busy_wait", it.busy_wait),
         field("queued_ns", it.queued_ns));
TG_SHAPE(HandledException, field("type", it.type), field("text", it.text), field("raised_in", it.raised_in),
         field("uncaught", it.uncaught));
TG_SHAPE(EndedWork, field("name", it.name), field("exception", it.exception));
TG_SHAPE(ThreadLook, field("tid", it.tid), field("inner_tid", it.inner_tid), field("thread_pointer", it.thread_pointer),
         field("name", it.name), field("snapshot", it.snapshot), field("wait", it.wait),
         field("asleep_since", it.asleep_since), field("kernel_stack", it.kernel_stack), field("readings", it.readings),
         field("python_name", it.python_name), field("daemon", it.daemon), field("exception", it.exception),
         field("holds", it.holds), field("paths", it.paths), field("ended_work", it.ended_work),
         field("tasks", it.tasks), field("reads_clock", it.reads_clock), field("mount", it.mount));
TG_SHAPE(SocketState, field("local", it.local), field("peer", it.peer), field("peer_inode", it.peer_inode),
         field("listening", it.listening), field("connecting", it.connecting), field("unread", it.unread),
         field("unsent", it.unsent), field("traffic", it.traffic), field("last_received", it.last_received),
         field("backoff", it.backoff), field("interface", it.interface), field("link_down", it.link_down),
         field("segments", it.segments), field("retransmits", it.retransmits));
TG_SHAPE(OpenFile, field("number", it.number), field("kind", it.kind), field("inode", it.inode), field("name", it.name),
         field("readable", it.readable), field("writable", it.writable), field("locked_by", it.locked_by),
         field("process", it.process), field("socket", it.socket));
TG_SHAPE(OutsideHolder, field("pid", it.pid), field("name", it.name), field("started", it.started),
         field("file", it.file));
TG_SHAPE(EndedChild, field("pid", it.pid), field("name", it.name), field("wait_status", it.wait_status));
TG_SHAPE(Look, field("time", it.time), field("reason", it.reason), field("still_since", it.still_since),
         field("forked", it.forked), field("rank", it.rank), field("gap", it.gap), field("threads", it.threads),
         field("files", it.files), field("outside", it.outside), field("ended_children", it.ended_children),
         field("outside_searched", it.outside_searched), field("joined_as", it.joined_as));
TG_SHAPE(Looked, field("look", it.look));
TG_SHAPE(MovedAgain, field("still_since", it.still_since), field("time", it.time));

TG_SHAPE(SampledState, field("thread", it.thread), field("files", it.files));
TG_SHAPE(Round, field("time", it.time), field("states", it.states));
TG_SHAPE(CpuQuota, field("cgroup", it.cgroup), field("quota_us", it.quota_us), field("period_us", it.period_us),
         field("periods", it.periods), field("throttled", it.throttled));
TG_SHAPE(Neighbours, field("cpu_ns", it.cpu_ns), field("busiest_ns", it.busiest_ns), field("busiest", it.busiest),
         field("name", it.name));
TG_SHAPE(ConnectionUse, field("local", it.local), field("peer", it.peer), field("segments", it.segments),
         field("retransmits", it.retransmits));
TG_SHAPE(GpuClocks, field("pci_address", it.pci_address), field("mhz", it.mhz), field("most_mhz", it.most_mhz),
         field("reasons", it.reasons));
TG_SHAPE(Usage, field("cpu_ns", it.cpu_ns), field("queued_ns", it.queued_ns), field("kernel_ns", it.kernel_ns),
         field("minor_faults", it.minor_faults), field("major_faults", it.major_faults),
         field("all_cpu_ns", it.all_cpu_ns), field("busy_threads", it.busy_threads), field("cpus", it.cpus),
         field("quota", it.quota), field("neighbours", it.neighbours), field("connections", it.connections),
         field("gpu", it.gpu));
TG_SHAPE(Profile, field("began", it.began), field("ended", it.ended), field("communicates", it.communicates),
         field("states", it.states), field("rounds", it.rounds), field("usage", it.usage));
TG_SHAPE(Profiled, field("profile", it.profile));

}  // namespace tracegpu::schema
