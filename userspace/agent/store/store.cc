#include "agent/store/store.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>

#include "base/bytes.h"
#include "base/error.h"
#include "base/text.h"

namespace tracegpu {
namespace {

using namespace std::chrono_literals;

// A failure that comes back after this long gets a fresh recording, in place of an older one.
constexpr Duration resample_interval = 10min;

// Jobs end in these ways all day long, and their logs say why. None of them may push out the last record of a crash.
bool is_commonplace(const Occurrence& occurrence) {
  return occurrence.kind == "exception" || occurrence.kind == "exit" ||
         (occurrence.kind == "kill" && occurrence.signal != "SIGKILL");
}

std::string plain_path(const std::string& path) {
  std::string plain = std::filesystem::absolute(path).lexically_normal();
  if (plain.size() > 1 && plain.ends_with('/')) plain.pop_back();
  return plain;
}

}  // namespace

Store::Store(const std::string& path, StoreLimits limits) : path_(plain_path(path)), limits_(limits) {
  const auto refuse = [&](const std::string& why) {
    throw Error(ExitStatus::cannot_trace, fmt::format("cannot use {} as the store: {}", path_, why));
  };
  std::error_code failure;
  const bool made = std::filesystem::create_directories(path_, failure);
  if (failure) refuse(reason(failure.value()));
  if (std::filesystem::is_symlink(path_, failure)) refuse("it is a symbolic link: name the folder itself");
  folder_ = open_file(path_, O_RDONLY | O_DIRECTORY | O_NOFOLLOW);
  struct stat status {};
  if (!folder_ || (made && fchmod(folder_.get(), 0755) != 0) || fstat(folder_.get(), &status) != 0) refuse(reason());
  if (status.st_uid != geteuid() || (status.st_mode & (S_IWGRP | S_IWOTH)) != 0)
    refuse("another user owns it or can write to it");
  // Not the folder itself, which any user could lock.
  lock_.reset(openat(folder_.get(), ".lock", O_RDWR | O_CREAT | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC, 0600));
  if (!lock_) refuse(reason());
  if (flock(lock_.get(), LOCK_EX | LOCK_NB) != 0) refuse(errno == EWOULDBLOCK ? "another agent is using it" : reason());
  noted_backlog_ = earlier_backlog_ = read_at<std::uint64_t>(read_to_end(lock_.get()).value_or(""), 0).value_or(0);
  load();
  expire(std::chrono::system_clock::now());
  make_room(0, 0, {}, Need::failure);
}

void Store::note_backlog(std::uint64_t incidents) {
  if (incidents != noted_backlog_ && pwrite(lock_.get(), &incidents, sizeof(incidents), 0) > 0)
    noted_backlog_ = incidents;
}

void Store::load() {
  for (const std::uint32_t owner : owners_in(folder_.get())) {
    const Shelf shelf(folder_.get(), owner, false);
    if (!shelf) continue;
    std::vector<std::string> unreadable;
    std::vector<Group> groups = shelf.groups(unreadable);
    shelf.remove_strays(groups, unreadable);
    for (const std::string& name : unreadable)
      warnings_.push_back(fmt::format("{}/{}/{} cannot be read; its recordings are left alone", path_, owner, name));
    for (Group& group : groups) {
      const Key key{owner, group.latest().signature};
      indexes_.try_emplace(key, std::move(group));
    }
  }
}

Store::Usage Store::usage() const {
  Usage usage{.evictions = evictions_, .errors = errors_};
  for (const auto& [key, index] : indexes_) {
    usage.bytes += index.bytes();
    usage.recordings += index.recordings();
  }
  return usage;
}

bool Store::wants_sample(const Occurrence& occurrence) const {
  const auto entry = indexes_.find({occurrence.uid, occurrence.signature});
  if (entry == indexes_.end()) return true;
  const Index& index = entry->second;
  return index.is_new_job(occurrence) || index.recordings() < limits_.samples ||
         occurrence.time - index.newest_recorded()->time >= resample_interval;
}

void Store::drop_recording(Index& index, const Occurrence& occurrence) {
  Shelf(folder_.get(), occurrence.uid, false).remove(occurrence.file);
  index.forget_recording(occurrence);
}

void Store::drop_group(Indexes::iterator entry) {
  const Shelf shelf(folder_.get(), entry->first.first, false);
  entry->second.remove_files(shelf);
  for (const Occurrence& occurrence : entry->second.group().recent) {
    if (!occurrence.file.empty()) shelf.remove(occurrence.file);
  }
  indexes_.erase(entry);
}

// The oldest recording that is the only one of neither its signature nor its job.
bool Store::evict_spare() {
  const auto order = [](const Occurrence* spare) { return std::pair(!is_commonplace(*spare), spare->time); };
  std::pair<Index*, const Occurrence*> oldest;
  for (auto& [key, index] : indexes_) {
    if (!index.has_spare()) continue;
    const Occurrence* spare = index.spares().front();
    if (oldest.second == nullptr || order(spare) < order(oldest.second)) oldest = {&index, spare};
  }
  if (oldest.second != nullptr) drop_recording(*oldest.first, *oldest.second);
  return oldest.second != nullptr;
}

// It is of the largest program of the largest user, so one who fails in many jobs or many ways evicts themselves. The
// victim is to lose its oldest recording if it has several, unless the room is wanted `for_a_signature`.
Store::Indexes::iterator Store::choose_victim(const Key& needy, Need need, bool for_a_signature) {
  std::map<std::uint32_t, std::uint64_t> by_user;
  std::map<Key, std::uint64_t> by_program;
  for (const auto& [key, index] : indexes_) {
    if (index.group().recent.empty()) continue;
    const std::uint64_t share = for_a_signature ? 1 : index.bytes();
    by_user[key.first] += share;
    by_program[{key.first, index.group().latest().comm}] += share;
  }
  const auto survives = [&](const Index& index) { return !for_a_signature && index.recordings() > 1; };
  const auto is_cheap = [&](const Index& index) { return survives(index) || is_commonplace(index.group().latest()); };
  const auto guilt = [&](const Index& index) {
    const Occurrence& latest = index.group().latest();
    const WallTime lost = survives(index) ? index.oldest_recorded()->time : latest.time;
    return std::tuple(by_user[latest.uid], is_cheap(index), by_program[{latest.uid, latest.comm}], survives(index),
                      -lost.time_since_epoch());
  };
  auto victim = indexes_.end();
  for (auto next = indexes_.begin(); next != indexes_.end(); ++next) {
    const Index& index = next->second;
    if ((next->first == needy && !survives(index)) || (need != Need::failure && !is_cheap(index))) continue;
    if (victim == indexes_.end() || guilt(index) > guilt(victim->second)) victim = next;
  }
  return victim;
}

bool Store::make_room(std::uint64_t bytes, std::size_t recordings, const Key& needy, Need need) {
  const auto is_full = [&] {
    const Usage used = usage();
    return used.bytes + bytes > limits_.size || used.recordings + recordings > most_recordings;
  };
  for (; is_full(); evictions_++) {
    if (evict_spare()) continue;
    const auto victim = need == Need::repeat ? indexes_.end() : choose_victim(needy, need, false);
    if (victim == indexes_.end()) return false;
    if (Index& index = victim->second; index.recordings() > 1) {
      drop_recording(index, *index.oldest_recorded());
    } else {
      drop_group(victim);
    }
  }
  for (; need != Need::repeat && indexes_.size() > most_groups; evictions_++) {
    const auto victim = choose_victim(needy, need, true);
    if (victim == indexes_.end()) break;
    drop_group(victim);
  }
  return true;
}

std::string Store::failed(const std::string& why) {
  errors_++;
  return fmt::format("cannot write to {}: {}", path_, why);
}

std::string Store::save(const Key& key, Occurrence& occurrence, std::string_view recording, Need need) {
  Index& index = indexes_.at(key);
  const std::uint64_t bytes = on_disk(recording.size());
  if (bytes > limits_.size / 2)
    return failed(fmt::format("the recording, of {}, is over half of store_size", format_size(recording.size())));
  if (!make_room(bytes + index.growth_by(occurrence), 1, key, need)) return {};
  const Shelf shelf(folder_.get(), occurrence.uid, true);
  if (!shelf || !shelf.write(recording_name(occurrence), recording)) return failed(reason());
  if (!shelf.is_shared() && !std::exchange(warned_of_access_, true))
    warnings_.push_back(path_ + " is on a filesystem with no POSIX access lists, so only root can read its incidents");
  occurrence.file = recording_name(occurrence);
  occurrence.size = recording.size();
  if (need != Need::repeat || index.recordings() < limits_.samples) return {};
  std::vector<const Occurrence*> spares = index.spares();
  // The first is kept, as the one with no earlier failure behind it.
  if (limits_.samples > 1) std::erase(spares, index.oldest_recorded());
  if (!spares.empty()) drop_recording(index, *spares.front());
  return {};
}

Store::Added Store::add(Occurrence added, std::string_view recording) {
  const Key key{added.uid, added.signature};
  Index& index = indexes_[key];
  const bool is_first =
      recording.empty() ? index.group().count == 0 : index.recordings() == 0 || index.is_new_job(added);
  const Need need = !is_first ? Need::repeat : is_commonplace(added) ? Need::commonplace_failure : Need::failure;
  Added outcome{.count = index.group().count + 1};
  if (!recording.empty()) outcome.error = save(key, added, recording, need);
  if (!added.file.empty()) outcome.path = fmt::format("{}/{}/{}", path_, added.uid, added.file);
  index.add(std::move(added));
  // Not even a repeat's line in the index may push out another failure.
  while (!make_room(0, 0, key, need) && index.forget_oldest_repeat()) continue;
  return outcome;
}

std::string Store::commit() {
  std::string error;
  for (auto& [key, index] : indexes_) {
    if (!index.needs_writing()) continue;
    const Shelf shelf(folder_.get(), key.first, true);
    if ((!shelf || !index.write(shelf)) && error.empty()) error = failed(reason());
  }
  return error;
}

void Store::expire(WallTime now) {
  const WallTime oldest_kept = now - limits_.age;
  for (auto next = indexes_.begin(); next != indexes_.end();) {
    const auto current = next++;
    if (current->second.group().latest().time < oldest_kept) {
      drop_group(current);
      continue;
    }
    for (const std::string& file : current->second.forget_before(oldest_kept))
      Shelf(folder_.get(), current->first.first, false).remove(file);
  }
}

}  // namespace tracegpu
