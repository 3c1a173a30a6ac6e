// How CUDA calls, their state and Xids are saved.
#pragma once

#include "recording/json_fields.h"

namespace tracegpu::schema {

TG_NAMES(CudaVerb, {"other", other}, {"initialize", initialize}, {"make", make}, {"destroy", destroy},
         {"retain", retain}, {"release", release}, {"reset", reset}, {"set-current", set_current}, {"push", push},
         {"pop", pop}, {"launch", launch}, {"copy", copy}, {"order", order}, {"synchronize", synchronize},
         {"query", query}, {"begin-capture", begin_capture}, {"end-capture", end_capture}, {"share", share},
         {"import", import}, {"look-up", look_up});
TG_NAMES(CudaKind, {"nothing", nothing}, {"context", context}, {"green-context", green_context}, {"stream", stream},
         {"event", event}, {"module", module}, {"kernel", kernel}, {"graph", graph}, {"memory-handle", memory_handle},
         {"reservation", reservation}, {"device-memory", device_memory}, {"managed-memory", managed_memory},
         {"pinned-memory", pinned_memory}, {"mapped-memory", mapped_memory});
TG_NAMES(CudaProgress, {"unwatched", unwatched}, {"entered", entered}, {"returned", returned});

TG_SHAPE(CudaCall, field("name", it.name), field("verb", it.verb), field("kind", it.kind),
         field("progress", it.progress), field("tid", it.tid), field("began", it.began), field("ended", it.ended),
         field("result", it.result), field("context", it.context), field("stream", it.stream),
         field("object", it.object), field("address", it.address), field("source", it.source), field("size", it.size),
         field("device", it.device), field("descriptor", it.descriptor), field("kernel", it.kernel),
         field("captured", it.captured), field("caller", it.caller), field("stack", it.stack),
         field("asks_for_text", it.asks_for_text));
TG_SHAPE(CudaAct, field("pid", it.pid), field("tid", it.tid), field("time", it.time), field("call", it.call),
         field("stack", it.stack));
TG_SHAPE(CudaUser, field("tid", it.tid), field("first", it.first), field("last", it.last));
TG_SHAPE(CudaObject, field("kind", it.kind), field("handle", it.handle), field("generation", it.generation),
         field("context", it.context), field("device", it.device), field("size", it.size), field("made", it.made),
         field("older_than_trace", it.older_than_trace), field("destroyed", it.destroyed),
         field("imported", it.imported), field("retains", it.retains), field("primary", it.primary),
         field("users", it.users), field("capture_began", it.capture_began), field("capture_ended", it.capture_ended));
TG_SHAPE(CudaKernel, field("handle", it.handle), field("symbol", it.symbol), field("since", it.since));
TG_SHAPE(CudaThread, field("tid", it.tid), field("seen", it.seen), field("contexts", it.contexts),
         field("recent", it.recent), field("calls", it.calls));
TG_SHAPE(CudaShare, field("exported", it.exported), field("kind", it.kind), field("handle", it.handle),
         field("act", it.act), field("descriptor", it.descriptor), field("token", it.token), field("device", it.device),
         field("size", it.size));
TG_SHAPE(CudaStaleUse, field("call", it.call), field("object", it.object));
TG_SHAPE(CudaCut, field("tid", it.tid), field("until", it.until));
TG_SHAPE(CudaStickyError, field("call", it.call), field("device", it.device), field("repaired", it.repaired),
         field("before", it.before), field("before_is_cut", it.before_is_cut), field("cuts", it.cuts),
         field("launches_block", it.launches_block));
TG_SHAPE(CudaInheritance, field("from", it.from), field("initialized", it.initialized), field("result", it.result));
TG_SHAPE(CudaRecorder, field("name", it.name), field("why", it.why), field("library", it.library),
         field("gaps", it.gaps), field("launches_block", it.launches_block));
TG_SHAPE(CudaDropped, field("live", it.live), field("destroyed", it.destroyed), field("kernels", it.kernels),
         field("threads", it.threads), field("stream_users", it.stream_users), field("shares", it.shares),
         field("stale_uses", it.stale_uses), field("failures", it.failures), field("sticky_errors", it.sticky_errors),
         field("calls_before_errors", it.calls_before_errors));
TG_SHAPE(CudaStreamBacklog, field("stream", it.stream), field("tid", it.tid),
         field("finished_before", it.finished_before), field("launches", it.launches), field("oldest", it.oldest));
TG_SHAPE(CudaBacklog, field("seen", it.seen), field("since", it.since), field("finished_before", it.finished_before),
         field("streams", it.streams));

TG_SHAPE(GpuDump, field("time", it.time), field("path", it.path), field("stack", it.stack));
TG_SHAPE(GpuUser, field("pid", it.pid), field("name", it.name), field("rank", it.rank), field("started", it.started),
         field("memory", it.memory), field("of_other_user", it.of_other_user));
TG_SHAPE(GpuMemory, field("index", it.index), field("pci_address", it.pci_address), field("total", it.total),
         field("free", it.free), field("users", it.users));
TG_SHAPE(GpuCensus, field("time", it.time), field("gpus", it.gpus));

TG_SHAPE(NcclCall, field("operation", it.operation), field("number", it.number), field("time", it.time),
         field("tid", it.tid), field("count", it.count), field("type", it.type), field("reduction", it.reduction),
         field("peer", it.peer), field("stream", it.stream));
TG_SHAPE(NcclPeer, field("rank", it.rank), field("sent", it.sent), field("received", it.received));
TG_SHAPE(NcclSplit, field("parent", it.parent), field("number", it.number), field("color", it.color),
         field("key", it.key));
TG_SHAPE(NcclCommunicator, field("began", it.began), field("maker", it.tid), field("handle", it.handle),
         field("id", it.id), field("size", it.size), field("rank", it.rank), field("split", it.split),
         field("being_made", it.being_made), field("error", it.error), field("ended", it.ended),
         field("aborted", it.aborted), field("collectives", it.collectives), field("splits", it.splits),
         field("peers", it.peers), field("last_call", it.last_call), field("calls", it.calls));
TG_SHAPE(NcclRecorder, field("library", it.library), field("failure", it.failure));
TG_SHAPE(NcclState, field("recorder", it.recorder), field("communicators", it.communicators),
         field("dropped_communicators", it.dropped_communicators));

// In these two, the format calls a sticky error a "ruin".
TG_SHAPE(CudaState, field("recorder", it.recorder), field("initialized", it.initialized),
         field("init_result", it.init_result), field("has_worked", it.has_worked), field("inherited", it.inherited),
         field("live", it.live), field("destroyed", it.destroyed), field("kernels", it.kernels),
         field("threads", it.threads), field("shares", it.shares), field("stale_uses", it.stale_uses),
         field("failures", it.failures), field("dropped", it.dropped), field("ruins", it.sticky_errors),
         field("backlog", it.backlog), field("nccl", it.nccl), field("has_captured", it.has_captured),
         field("dump", it.dump), field("census", it.census));

TG_SHAPE(CudaThreadSeen, field("contexts", it.contexts), field("recent", it.recent), field("calls", it.calls),
         field("work", it.work), field("work_calls", it.work_calls), field("at_ruin", it.at_error));

TG_SHAPE(GpuXid, field("gpu", it.gpu), field("code", it.code), field("process", it.process), field("name", it.name),
         field("text", it.text), field("first", it.first), field("last", it.last), field("count", it.count),
         field("of_switch", it.of_switch), field("device_file", it.device_file));

}  // namespace tracegpu::schema
