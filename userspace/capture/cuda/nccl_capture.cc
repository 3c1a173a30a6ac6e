#include "capture/cuda/nccl_capture.h"

#include <algorithm>
#include <bit>

#include "base/error.h"
#include "base/text.h"
#include "capture/cuda/nccl_sites.h"

namespace tracegpu {
namespace {

constexpr Duration nccl_look_interval = std::chrono::seconds(1);
constexpr std::uint64_t most_looks_between_backlogs = 64;
constexpr std::size_t most_nccl_libraries = 16;
constexpr std::size_t most_files_without_sites = 1024;

bool begins_to_die(const Event& event) {
  const auto* seen = std::get_if<ThreadSeen>(&event.what);
  return seen != nullptr && (seen->snapshot.moment == Moment::fault || seen->snapshot.moment == Moment::end);
}

}  // namespace

std::shared_ptr<NcclCapture::Library> NcclCapture::probe(const Captured& captured, const Mapping& mapping) {
  const FileVersion version{static_cast<std::uint32_t>(mapping.inode), captured.file->stamp};
  std::erase_if(libraries_, [](const auto& each) { return each.second.expired(); });
  if (const auto known = libraries_.find(version); known != libraries_.end()) return known->second.lock();
  if (const auto known = without_sites_.find(version); known != without_sites_.end()) return known->second;

  const std::shared_ptr<Library> library(new Library, [this](Library* gone) {
    if (gone->probes) lost_in_released_ += gone->probes->lost();
    delete gone;
  });
  try {
    const auto& file = captured.place;
    if (!file) throw Error(ExitStatus::cannot_trace, "the library could not be opened: " + captured.file->why_missing);
    ProbeSites sites = find_nccl_sites(inspector_, file->get(), captured.device);
    if (sites.empty()) {
      if (without_sites_.size() >= most_files_without_sites) without_sites_.clear();
      library->failure = why_no_nccl_sites(inspector_, file->get(), captured.device, mapping.path);
      return without_sites_[version] = library->failure.empty() ? nullptr : library;
    }
    if (libraries_.size() >= most_nccl_libraries)
      throw Error(ExitStatus::cannot_trace, "too many different copies of the library are in use");
    if (!features_.has(Feature::return_probes)) sites = without_ways_out(std::move(sites));
    library->probes.emplace(programs_, uprobes_, file->get(), std::move(sites));
    libraries_[version] = library;
  } catch (const Error& error) {
    library->failure = error.what();
  }
  return library;
}

void NcclCapture::on_mapping(const Captured& captured, const Mapping& mapping, std::vector<Event>& events) {
  const auto library = probe(captured, mapping);
  const Event& event = captured.event;
  if (!library || (library->probes && !ranks_[event.pid].libraries.emplace(library, mapping.range.start).second))
    return;
  events.push_back({event.time, event.pid, event.tid, NcclRecorder{mapping.path, library->failure}});
}

std::vector<tg_nccl_key> NcclCapture::keys_of(Pid pid, const Library& library) {
  std::vector<tg_nccl_key> keys = library.probes->keys();
  std::erase_if(keys, [&](const tg_nccl_key& key) { return Pid(key.pid) != pid; });
  return keys;
}

// Lets go of the libraries that the process had in `range`.
void NcclCapture::release(Pid pid, Rank& rank, Range range, Time time) {
  std::erase_if(rank.libraries, [&](const auto& entry) {
    const auto& [library, code] = entry;
    if (!range.contains(code)) return false;
    for (const tg_nccl_key& key : keys_of(pid, *library)) {
      if (time_from_ns(key.began) <= time) library->probes->erase(key);
    }
    library->probes->forget(pid, time);
    return true;
  });
  if (rank.libraries.empty()) ranks_.erase(pid);
}

std::set<Pid> NcclCapture::observe(const Captured& captured, std::vector<Event>& events) {
  const Event& event = captured.event;
  const auto* mapping = std::get_if<Mapping>(&event.what);
  if (mapping != nullptr && captured.file && may_hold_nccl(mapping->path)) on_mapping(captured, *mapping, events);
  const auto entry = ranks_.find(event.pid);
  if (entry == ranks_.end()) return {};
  Rank& rank = entry->second;
  if (const auto* forked = std::get_if<Forked>(&event.what); forked != nullptr && !forked->shares_memory)
    ranks_[forked->child] = {rank.libraries};

  const bool exits = std::holds_alternative<ProcessExited>(event.what);
  const auto* log = std::get_if<CudaThreadSeen>(&event.what);
  const bool fails = (begins_to_die(event) && !std::exchange(rank.is_dying, true)) || (log != nullptr && log->at_error);
  const auto has_logs = [&](const auto& library) { return !keys_of(event.pid, *library.first).empty(); };
  const Range gone = range_let_go(event);
  const bool unloads =
      std::ranges::any_of(rank.libraries, [&](const auto& each) { return gone.contains(each.second); });
  std::set<Pid> due;
  // The other ranks are read too, because what matters is how they stood at this moment.
  if ((unloads || fails) && std::ranges::any_of(rank.libraries, has_logs)) due = read_all(event.time, events);
  // By its exit, the logs of its other threads have gone, and with them the waits that show what had finished.
  if (exits) due.erase(event.pid);
  if (unloads) release(event.pid, rank, gone, event.time);
  return due;
}

std::set<Pid> NcclCapture::read(Time time, bool with_busy_calls, std::vector<Event>& events) {
  std::set<Pid> moved;
  for (const auto& [version, weak] : libraries_) {
    const auto library = weak.lock();
    for (const tg_nccl_key& key : library ? library->probes->keys() : std::vector<tg_nccl_key>()) {
      // The fork or the mapping that leads to this log may still be waiting for its turn.
      const auto rank = ranks_.find(Pid(key.pid));
      if (rank == ranks_.end() || !rank->second.libraries.contains(library)) continue;
      const std::pair name(time_from_ns(key.began), Tid(key.tid));
      Told& told = rank->second.communicators[name];
      auto reading = library->probes->read(key, told.calls);
      if (!reading) continue;
      const bool has_ended = reading->communicator.ended.has_value();
      const bool has_moved = reading->logged != told.logged || reading->stage != told.stage;
      const bool with_calls = with_busy_calls || has_ended || !has_moved;
      if (has_moved) moved.insert(rank->first);
      if (!has_moved && told.calls == reading->logged) continue;
      if (!with_calls) reading->communicator.calls = {};
      told = {reading->stage, reading->logged, with_calls ? reading->logged : told.calls};
      events.push_back({time, rank->first, leader_of(rank->first), std::move(reading->communicator)});
      if (!has_ended) continue;
      library->probes->erase(key);
      rank->second.communicators.erase(name);
    }
  }
  for (const Pid pid : moved) ranks_[pid].still_looks = 0;
  return moved;
}

std::set<Pid> NcclCapture::look(Time time, std::vector<Event>& events) {
  if (ranks_.empty() || time - last_look_ < nccl_look_interval) return {};
  last_look_ = time;
  const std::set<Pid> moved = read(time, false, events);
  std::set<Pid> due;
  for (auto& [pid, rank] : ranks_) {
    if (rank.communicators.empty() || moved.contains(pid)) continue;
    rank.still_looks++;
    if (std::has_single_bit(rank.still_looks) || rank.still_looks % most_looks_between_backlogs == 0) due.insert(pid);
  }
  return due;
}

std::set<Pid> NcclCapture::read_all(Time time, std::vector<Event>& events) {
  read(time, true, events);
  std::set<Pid> due;
  for (const auto& [pid, rank] : ranks_) {
    if (!rank.communicators.empty()) due.insert(pid);
  }
  return due;
}

std::uint64_t NcclCapture::lost() const {
  std::uint64_t lost = lost_in_released_;
  for (const auto& [version, weak] : libraries_) {
    if (const auto library = weak.lock()) lost += library->probes->lost();
  }
  return lost;
}

std::uint64_t NcclCapture::calls_of(Pid pid) const {
  const auto rank = ranks_.find(pid);
  if (rank == ranks_.end() || rank->second.communicators.empty()) return 0;
  std::uint64_t calls = 1;
  for (const auto& [key, told] : rank->second.communicators) calls += told.logged;
  return calls;
}

}  // namespace tracegpu
