// How processes and threads are saved, as events and as the state in a checkpoint.
#pragma once

#include "recording/json_fields.h"

namespace tracegpu::schema {

TG_SHAPE(ProcessKey, field("pid", it.pid), field("started", it.started));
TG_SHAPE(Interpreter, field("version", it.version), field("why_unreadable", it.why_unreadable),
         field("why_no_exceptions", it.why_no_exceptions));
TG_SHAPE(Placing, field("source", it.source), field("launcher_rank", it.launcher_rank),
         field("set_by_itself", it.set_by_itself), field("under_slurm", it.under_slurm), field("port", it.port),
         field("address", it.address), field("local_rank", it.local_rank), field("node_rank", it.node_rank),
         field("world_size", it.world_size));
TG_SHAPE(RankSet, field("rank", it.rank));
TG_SHAPE(Program, field("path", it.path), field("arguments", it.arguments), field("uid", it.uid),
         field("rank", it.rank), field("job_id", it.job_id), field("slurm_job", it.slurm_job),
         field("cgroup", it.cgroup), field("privileged", it.privileged),
         field("cuda_launches_block", it.cuda_launches_block), field("placing", it.placing));
TG_SHAPE(Origin, field("started", it.started), field("older_than_trace", it.older_than_trace),
         field("creator", it.creator), field("stack", it.stack), field("thread_pointer", it.thread_pointer),
         field("join_word", it.join_word), field("stack_pointer", it.stack_pointer));
TG_SHAPE(Thread, field("tid", it.tid), field("name", it.name), field("origin", it.origin), field("ended", it.ended),
         field("faults", it.faults), field("fault_mapping", it.fault_mapping), field("beside_fault", it.beside_fault),
         field("at_cuda_errors", it.at_cuda_errors), field("last", it.last));
TG_SHAPE(ThreadLeftBehind, field("pid", it.pid), field("tid", it.tid), field("name", it.name),
         field("origin", it.origin));
TG_SHAPE(Fork, field("by", it.by), field("stack", it.stack), field("shares_memory", it.shares_memory),
         field("parent_threads", it.parent_threads), field("left_behind", it.left_behind));
TG_SHAPE(Exit, field("time", it.time), field("wait_status", it.wait_status),
         field("in_another_job", it.in_another_job));
TG_SHAPE(Process, field("key", it.key), field("inner_pid", it.inner_pid), field("parent", it.parent),
         field("root", it.root), field("found", it.found), field("name", it.name), field("program", it.program),
         field("interpreter", it.interpreter), field("executed", it.executed), field("fork", it.fork),
         field("threads", it.threads), field("ended_threads", it.ended_threads), field("memory", it.memory),
         field("signals", it.signals), field("looks", it.looks), field("moved_again", it.moved_again),
         field("descriptors", it.descriptors), field("descriptor_loss", it.descriptor_loss),
         field("received_memory", it.received_memory), field("changed_code", it.changed_code),
         field("exceptions", it.exceptions), field("oom_kill", it.oom_kill), field("exit", it.exit),
         field("cuda", it.cuda), field("abort_texts", it.abort_texts), field("limits", it.limits),
         field("calls", it.calls), field("fabric", it.fabric));
TG_SHAPE(Forked, field("child", it.child), field("inner_pid", it.inner_pid), field("parent", it.parent),
         field("name", it.name), field("origin", it.origin), field("shares_memory", it.shares_memory),
         field("parent_threads", it.parent_threads));
TG_SHAPE(ProcessFound, field("started", it.started), field("inner_pid", it.inner_pid), field("parent", it.parent),
         field("name", it.name), field("program", it.program));
TG_SHAPE(ThreadStarted, field("name", it.name), field("origin", it.origin));
TG_SHAPE(Executed, field("name", it.name), field("program", it.program));
TG_SHAPE(Renamed, field("name", it.name));
TG_SHAPE(ProcessExited, field("name", it.name), field("wait_status", it.wait_status),
         field("in_another_job", it.in_another_job));

inline Tid key_of(const Thread& thread) { return thread.tid; }
inline Address key_of(const Mapping& mapping) { return mapping.range.start; }

// A map whose values hold their own keys is saved as a list.
template <class Key, class Value>
struct Proxy<std::map<Key, Value>> {
  using Saved = std::vector<Value>;
  static Saved save(const std::map<Key, Value>& map) {
    Saved values;
    for (const auto& [key, value] : map) values.push_back(value);
    return values;
  }
  static std::map<Key, Value> restore(Saved values) {
    std::map<Key, Value> map;
    for (Value& value : values) {
      const Key key = key_of(value);
      map.emplace(key, std::move(value));
    }
    return map;
  }
};

}  // namespace tracegpu::schema
