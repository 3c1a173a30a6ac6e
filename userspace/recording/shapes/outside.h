// How a process's dealings with the outside world are saved.
#pragma once

#include "recording/json_fields.h"

namespace tracegpu::schema {

TG_NAMES(Act, {"none", none}, {"opened-to-write", opened_to_write}, {"opened-fresh", opened_fresh},
         {"made-folder", made_folder}, {"removed", removed}, {"renamed", renamed}, {"truncated", truncated},
         {"shared-offset", shared_offset}, {"bound", bound}, {"listened", listened}, {"connected", connected},
         {"closed", closed}, {"armed-timer", armed_timer});
TG_NAMES(PortHolder::Kind, {"own-user", own_user}, {"other-user", other_user},
         {"closed-connections", closed_connections});
TG_SHAPE(Mount, field("point", it.point), field("type", it.type), field("source", it.source), field("size", it.size),
         field("went_read_only", it.went_read_only));
TG_SHAPE(PortHolder, field("kind", it.kind), field("pid", it.pid), field("name", it.name));
TG_SHAPE(OutsideCall, field("time", it.time), field("thread", it.tid), field("name", it.name), field("error", it.error),
         field("act", it.act), field("descriptor", it.descriptor), field("path", it.path),
         field("new_path", it.new_path), field("local", it.local), field("peer", it.peer), field("size", it.size),
         field("has_writer", it.has_writer), field("other", it.other), field("mount", it.mount),
         field("holder", it.holder), field("line", it.line), field("closed", it.closed));
TG_SHAPE(CounterRise, field("name", it.name), field("by", it.by));
TG_SHAPE(FabricPort, field("device", it.device), field("number", it.number), field("is_active", it.is_active),
         field("was_active", it.was_active), field("rises", it.rises));
TG_SHAPE(FabricState, field("time", it.time), field("ports", it.ports));

}  // namespace tracegpu::schema
