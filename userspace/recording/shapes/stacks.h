// How stacks are saved.
#pragma once

#include "recording/json_fields.h"

namespace tracegpu::schema {

TG_NAMES(FrameKind, {"native", native}, {"interpreter", interpreter}, {"python", python});
TG_NAMES(OffsetKind, {"address", address}, {"file", file});
TG_SHAPE(Frame, field("address", it.address), field("function", it.function), field("module", it.module),
         field("build_id", it.build_id), field("offset", it.offset), field("file", it.file), field("line", it.line),
         field("inlined", it.inlined), field("signal_frame", it.signal_frame), field("note", it.note),
         field("kind", it.kind), field("offset_kind", it.offset_kind),
         field("also_defined_by_caller", it.also_defined_by_caller), field("string_abi", it.string_abi));
TG_SHAPE(PythonState, field("holds_gil", it.holds_gil), field("waits_for_gil", it.waits_for_gil),
         field("collecting", it.collecting), field("finalizing", it.finalizing));
TG_SHAPE(GpuFault, field("exception", it.exception), field("has_exact_pc", it.has_exact_pc), field("kernel", it.kernel),
         field("symbol", it.symbol), field("device_name", it.device_name), field("device", it.device),
         field("warps", it.warps), field("block", it.block), field("thread", it.thread),
         field("grid_size", it.grid_size), field("block_size", it.block_size), field("host_thread", it.host_thread),
         field("written", it.written));
TG_SHAPE(Stack, field("frames", it.frames), field("cut", it.cut), field("python", it.python), field("gpu", it.gpu));

template <>
struct Proxy<StackRef> {
  using Saved = StackId;
  static Saved save(const StackRef& stack) { return stack.id; }
  static StackRef restore(Saved id) { return {id, nullptr}; }
};

}  // namespace tracegpu::schema
