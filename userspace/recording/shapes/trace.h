// How the header, and the events about the trace itself, are saved.
#pragma once

#include "recording/json_fields.h"

namespace tracegpu::schema {

TG_SHAPE(MissingFeature, field("name", it.name), field("effect", it.effect));
TG_SHAPE(Subject, field("process", it.process), field("time", it.time));
TG_SHAPE(Silence, field("ranks", it.ranks), field("interval_ms", it.interval_ms), field("restarted", it.restarted));
TG_SHAPE(Header, field("tool_version", it.tool_version), field("host", it.host), field("kernel", it.kernel),
         field("architecture", it.architecture), field("cpu", it.cpu), field("cpu_flags", it.cpu_flags),
         field("target", it.target), field("started", it.started), field("wall_clock_ns", it.wall_clock_ns),
         field("hooks", it.hooks), field("missing", it.missing), field("targets", it.targets),
         field("subject", it.subject), field("without_last_words", it.without_last_words), field("cpus", it.cpus),
         field("page_size", it.page_size), field("silence", it.silence));
TG_SHAPE(StackUnwound, field("id", it.id), field("stack", it.stack));
TG_SHAPE(Lost, field("source", it.source), field("total", it.total));
TG_SHAPE(Checkpoint, field("skipped_events", it.skipped_events));
TG_SHAPE(ProcessKnown, field("process", it.process));
TG_SHAPE(TraceEnded, field("reason", it.reason));

}  // namespace tracegpu::schema
