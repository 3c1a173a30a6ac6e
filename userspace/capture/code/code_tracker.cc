#include "capture/code/code_tracker.h"

#include <algorithm>

#include "base/sharing.h"
#include "base/text.h"

namespace tracegpu {
namespace {

CodeMap::iterator first_overlap(CodeMap& map, Range range) {
  auto next = map.lower_bound(range.start);
  if (next != map.begin() && std::prev(next)->second.end > range.start) --next;
  return next != map.end() && next->first < range.end ? next : map.end();
}

CodeMap& own(std::shared_ptr<CodeMap>& map) {
  if (!is_only_owner(map)) map = std::make_shared<CodeMap>(*map);
  return *map;
}

// Removes `range`, or with `keep` marks it as unloaded. False if no code was there.
bool carve(std::shared_ptr<CodeMap>& shared, Range range, bool keep) {
  if (first_overlap(*shared, range) == shared->end()) return false;
  CodeMap& map = own(shared);
  CodeMap pieces;
  for (auto next = first_overlap(map, range); next != map.end() && next->first < range.end; next = map.erase(next)) {
    const Address start = next->first;
    const CodeRange& whole = next->second;
    const auto add = [&](Address from, Address to, bool unloaded) {
      if (from < to) pieces[from] = {to, whole.offset + (from - start), whole.file, unloaded};
    };
    add(start, range.start, whole.unloaded);
    add(range.end, whole.end, whole.unloaded);
    if (keep && whole.file) add(std::max(start, range.start), std::min(whole.end, range.end), true);
  }
  map.merge(pieces);
  return true;
}

auto holds_of(const CodeMap& map) {
  std::vector<std::shared_ptr<Fd>> holds;
  for (const auto& [start, range] : map) {
    if (range.file && !range.unloaded && range.file->is_held_while_mapped) holds.push_back(range.file->descriptor());
  }
  return std::make_shared<const std::vector<std::shared_ptr<Fd>>>(std::move(holds));
}

}  // namespace

void CodeTracker::note_view(Time time, Pid pid, std::uint32_t mount_namespace, std::uint32_t uid) {
  inspector_.work_for(uid);
  auto view = files_.view_of(pid, mount_namespace);
  const std::uint32_t user = view && view->reader ? accountable_user(pid).value_or(uid) : uid;
  views_.emplace(pid, NotedView{time, std::move(view), user});
}

void CodeTracker::note_module(Pid pid, Address address, const ElfHead& head) {
  if (!head.build_id.empty()) modules_.emplace(pid, NotedModule{address + head.code_offset, head.build_id});
}

void CodeTracker::adopt_view(Pid pid, Code& code, Time time) {
  // The record of an exec comes after the mappings of its program, so the view to take is the next one.
  auto [next, end] = views_.equal_range(pid);
  while (next != end && next->second.time < time) next = views_.erase(next);
  if (next == end) return;
  code.user = next->second.user;
  if (next->second.view) code.view = next->second.view;
}

bool CodeTracker::observe(Captured& captured) {
  const Event& event = captured.event;
  if (const auto* found = std::get_if<ProcessFound>(&event.what)) {
    Code& code = processes_[event.pid];
    code.started = found->started;
    adopt_view(event.pid, code, event.time);
  }
  const auto entry = processes_.find(event.pid);
  Code* code = entry == processes_.end() ? nullptr : &entry->second;
  inspector_.work_for(code != nullptr ? code->user : 0);
  if (captured.stack && code != nullptr) captured.stack->code = code->map;

  if (const auto* forked = std::get_if<Forked>(&event.what)) {
    Code child = code != nullptr ? *code : Code{};
    child.dying = false;
    processes_[forked->child] = std::move(child);
    return true;
  }
  auto* mapping = std::get_if<Mapping>(&captured.event.what);
  const bool cleared = std::holds_alternative<MemoryCleared>(event.what);
  if (code == nullptr) return mapping == nullptr && !cleared;

  if (mapping != nullptr) {
    on_mapping(*code, captured, *mapping);
    mapping->path = valid_utf8(mapping->path);
  } else if (cleared) {
    *code = {.started = event.time, .view = code->view, .user = code->user};
    adopt_view(event.pid, *code, event.time);
  } else if (const auto* unmapped = std::get_if<Unmapped>(&event.what)) {
    if (unmapped->how == Removal::munmap && carve(code->map, unmapped->range, true)) code->holds = holds_of(*code->map);
  } else if (const auto* seen = std::get_if<ThreadSeen>(&event.what)) {
    const Snapshot& snapshot = seen->snapshot;
    const bool dies = snapshot.moment == Moment::fault || snapshot.moment == Moment::end;
    if ((dies && !code->dying) || snapshot.moment == Moment::descriptor_loss || snapshot.moment == Moment::cuda_error)
      hold_for_report(event.pid, event.tid, *code);
    if (dies) code->dying = !snapshot.syscall || snapshot.syscall->name != "exit";
  } else if (std::holds_alternative<ProcessExited>(event.what)) {
    on_exit(event.pid, *code);
  }
  return true;
}

void CodeTracker::on_mapping(Code& code, Captured& captured, const Mapping& mapping) {
  const bool executable = mapping.protection.size() > 2 && mapping.protection[2] == 'x';
  HeldFile held;
  if (executable && mapping.inode != 0) {
    const Time mapped = mapping.older_than_trace ? code.started : captured.event.time;
    held = files_.open({captured.event.tid, mapping, captured.device, mapped, code.view.get()});
    captured.file = held.file;
    captured.place = held.hold;
  } else if (executable && mapping.path == "[vdso]") {
    held.file = std::make_shared<CodeFile>();
    held.file->path = mapping.path;
  }
  const bool removed = carve(code.map, mapping.range, false);
  if (executable) own(code.map)[mapping.range.start] = {mapping.range.end, mapping.offset, held.file, false};
  if (removed || held.hold) code.holds = holds_of(*code.map);
}

void CodeTracker::hold_for_report(Pid pid, Tid tid, const Code& code) {
  auto holds = std::make_shared<Holds>();
  bool is_in_image = false;
  for (const auto& [start, range] : *code.map) {
    if (!range.file || range.unloaded) continue;
    holds->push_back(files_.reopen(*range.file, tid, {start, range.end}, code.view.get()));
    is_in_image = is_in_image || (range.file->reader && range.file->reader->user_namespace);
  }
  failed_.push_back({pid, std::move(holds), is_in_image, Clock::now()});
}

void CodeTracker::hold_files_of(Pid pid) {
  const auto code = processes_.find(pid);
  if (code == processes_.end()) return;
  inspector_.work_for(code->second.user);
  hold_for_report(pid, leader_of(pid), code->second);
}

void CodeTracker::on_exit(Pid pid, Code& code) {
  // The hold from its fault has lapsed if it took long to die, as over a large core file.
  if (code.dying) hold_for_report(pid, leader_of(pid), code);
  for (auto [next, end] = modules_.equal_range(pid); next != end; ++next) {
    const auto range = first_overlap(*code.map, {next->second.code, next->second.code + 1});
    if (range != code.map->end() && range->second.file) range->second.file->set_loaded_build_id(next->second.build_id);
  }
  modules_.erase(pid);
  views_.erase(pid);
  processes_.erase(pid);
}

std::vector<CodeChanged> CodeTracker::changed_files(Pid pid) {
  std::vector<CodeChanged> changed;
  const auto code = processes_.find(pid);
  if (code == processes_.end()) return changed;
  for (const auto& [start, range] : *code->second.map) {
    if (!range.file || range.unloaded) continue;
    const auto held = files_.reopen(*range.file, leader_of(pid), {start, range.end}, code->second.view.get());
    if (auto change = change_to(*range.file)) changed.push_back(std::move(*change));
  }
  return changed;
}

std::shared_ptr<const CodeMap> CodeTracker::code_of(Pid pid) const {
  const auto code = processes_.find(pid);
  return code != processes_.end() ? code->second.map : nullptr;
}

std::vector<Pid> CodeTracker::known() const {
  std::vector<Pid> pids;
  pids.reserve(processes_.size());
  for (const auto& [pid, code] : processes_) pids.push_back(pid);
  return pids;
}

bool CodeTracker::any_dying() const {
  return std::ranges::any_of(processes_, [](const auto& entry) { return entry.second.dying; });
}

Fd CodeTracker::find_own_file(Pid pid, const std::string& path) {
  static const FileView ours;
  const auto code = processes_.find(pid);
  if (code == processes_.end()) return {};
  const FileView& view = code->second.view ? *code->second.view : ours;
  // The folder stands for its filesystem, which is not known.
  const std::uint64_t device = std::hash<std::string>()(path.substr(0, path.rfind('/')));
  Fd place = inspector_.find_in(view.root.get(), view.mount_namespace.get(), path, device);
  const auto status = place ? status_of(place.get()) : std::nullopt;
  // A job can put another user's file at a path of its own.
  return status && (status->stx_uid == code->second.user || code->second.user == 0) ? std::move(place) : Fd();
}

std::optional<std::uint32_t> CodeTracker::user_of(Pid pid) const {
  const auto code = processes_.find(pid);
  return code != processes_.end() ? std::optional(code->second.user) : std::nullopt;
}

}  // namespace tracegpu
