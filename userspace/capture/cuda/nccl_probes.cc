#include "capture/cuda/nccl_probes.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>

#include <algorithm>

#include "bpf/records.h"
#include "capture/uprobes/programs.h"
#include "nccl.skel.h"

namespace tracegpu {
namespace {

template <class Key>
std::vector<Key> keys_in(const bpf_map* map) {
  std::vector<Key> keys;
  for (Key key{}; keys.size() < TG_NCCL_COMMUNICATORS; keys.push_back(key)) {
    if (bpf_map_get_next_key(bpf_map__fd(map), keys.empty() ? nullptr : &key, &key) != 0) break;
  }
  return keys;
}

template <class Value>
void erase_owned(const bpf_map* map, Pid pid, const std::function<bool(const Value&)>& is_over) {
  for (const auto& owner : keys_in<tg_nccl_owner>(map)) {
    Value value{};
    if (Pid(owner.pid) == pid && bpf_map_lookup_elem(bpf_map__fd(map), &owner, &value) == 0 && is_over(value))
      bpf_map_delete_elem(bpf_map__fd(map), &owner);
  }
}

NcclCall decode_nccl_call(const tg_nccl_call& raw) {
  const tg_nccl_export& row = tg_nccl_exports[raw.row % TG_NCCL_EXPORTS];
  NcclCall call{std::string(row.symbol).substr(std::size("nccl") - 1),
                raw.number,
                time_from_ns(raw.time),
                Tid(raw.tid),
                raw.count,
                raw.type};
  if (row.reduction != 0) call.reduction = raw.reduction;
  if (row.peer != 0) call.peer = raw.peer;
  call.stream = Address{raw.stream};
  return call;
}

NcclCommunicator decode_communicator(const tg_nccl_key& key, const tg_nccl_log& log) {
  NcclCommunicator communicator{.began = time_from_ns(key.began),
                                .tid = Tid(key.tid),
                                .handle = Address{log.handle},
                                .id = Address{log.id},
                                .being_made = log.stage == TG_NCCL_MAKING,
                                .aborted = log.stage == TG_NCCL_ABORTED,
                                .collectives = log.collectives,
                                .splits = log.splits};
  if (log.size != 0) std::tie(communicator.size, communicator.rank) = std::pair(log.size, log.rank);
  if (log.parent != 0) communicator.split = {time_from_ns(log.parent), log.split, log.color, log.key};
  if (log.stage == TG_NCCL_FAILED) communicator.error = log.error;
  if (log.stage >= TG_NCCL_FAILED) communicator.ended = time_from_ns(log.ended);
  for (int peer = 0; peer < TG_NCCL_PEERS; peer++) {
    if (log.sent[peer] != 0 || log.received[peer] != 0)
      communicator.peers.push_back({peer, log.sent[peer], log.received[peer]});
  }
  if (log.logged > 0) communicator.last_call = time_from_ns(log.calls[(log.logged - 1) % TG_NCCL_LAST_CALLS].time);
  return communicator;
}

}  // namespace

NcclProbes::NcclProbes(const KernelPrograms& programs, Uprobes& uprobes, int place, ProbeSites sites)
    : file_(uprobes, place, std::move(sites)) {
  load(programs);
  // The makers come last: every call of a communicator that is seen to be made must be counted.
  const auto makes = [](const ProbeSite& site) { return tg_nccl_exports[site.row].verb >= TG_NCCL_SPLIT; };
  const int program = bpf_program__fd(skeleton_->progs.nccl_site_reached);
  links_ = {file_.attach(program, std::not_fn(makes)), file_.attach(program, makes)};
}

void NcclProbes::load(const KernelPrograms& programs) {
  const RelocationTypes relocations;
#ifndef __clang_analyzer__  // it does not know that libbpf frees what the skeleton allocates
  const bpf_object_open_opts options = relocations.options();
  skeleton_.reset(nccl_bpf::open(&options), nccl_bpf::destroy);
#endif
  require_of_kernel(skeleton_ != nullptr);
  skeleton_->rodata->settings = programs.settings();
  load_uprobe_programs(*skeleton_->skeleton, relocations, programs);
}

std::vector<tg_nccl_key> NcclProbes::keys() const { return keys_in<tg_nccl_key>(skeleton_->maps.logs); }

std::optional<NcclProbes::Reading> NcclProbes::read(const tg_nccl_key& key, std::uint64_t calls_from) const {
  const int map = bpf_map__fd(skeleton_->maps.logs);
  tg_nccl_log log, again;
  if (bpf_map_lookup_elem(map, &key, &log) != 0) return std::nullopt;
  Reading reading{decode_communicator(key, log), log.logged, log.stage};
  if (calls_from >= log.logged || bpf_map_lookup_elem(map, &key, &again) != 0) return reading;
  // The calls that were made during the first copy have overwritten the oldest, and the next may be half written.
  const std::uint64_t first_whole = std::max<std::uint64_t>(again.logged + 1, TG_NCCL_LAST_CALLS) - TG_NCCL_LAST_CALLS;
  for (std::uint64_t at = std::max(calls_from, first_whole); at < log.logged; at++)
    reading.communicator.calls.push_back(decode_nccl_call(log.calls[at % TG_NCCL_LAST_CALLS]));
  return reading;
}

void NcclProbes::erase(const tg_nccl_key& key) const { bpf_map_delete_elem(bpf_map__fd(skeleton_->maps.logs), &key); }

void NcclProbes::forget(Pid pid, Time time) const {
  const auto is_older = [&](const tg_nccl_key& key) { return time_from_ns(key.began) <= time; };
  const auto making_is_older = [&](const tg_nccl_making& making) { return is_older(making.log); };
  erase_owned<tg_nccl_key>(skeleton_->maps.handles, pid, is_older);
  erase_owned<tg_nccl_making>(skeleton_->maps.makings, pid, making_is_older);
  erase_owned<tg_nccl_awaited>(skeleton_->maps.awaited, pid, [&](const tg_nccl_awaited& awaited) {
    return std::ranges::all_of(awaited.makings, making_is_older);
  });
}

std::uint64_t NcclProbes::lost() const { return skeleton_->bss->lost_calls; }

}  // namespace tracegpu
