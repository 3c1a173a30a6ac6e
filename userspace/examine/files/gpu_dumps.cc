#include "examine/files/gpu_dumps.h"

#include <fcntl.h>
#include <fmt/core.h>

#include <filesystem>

#include "base/elf_head.h"
#include "base/error.h"
#include "base/text.h"
#include "capture/code/code_files.h"
#include "stacks/sandbox.h"
#include "timeline/wall_time.h"

namespace tracegpu {
namespace {

// When the process met a fault of its GPU, if it can have. Without skip_abort, the driver aborts after a dump.
std::optional<Time> time_of_gpu_fault(const Process& process) {
  if (!process.cuda.sticky_errors.empty()) return process.cuda.sticky_errors[0].call.began;
  if (!process.exit || process.exit->wait_status.value_or(0) == 0 || !process.cuda.used()) return std::nullopt;
  return process.exit->time;
}

// A dump from another run would name the wrong kernel. It has the id of a thread, which means nothing if that is from
// a container, and from driver 565 it has the time.
const Process* owner_of_dump(const Timeline& timeline, const GpuFault& fault, bool among_others) {
  constexpr std::chrono::minutes slack{10};
  std::vector<const Process*> possible;
  for (const auto& [key, process] : timeline.processes()) {
    const auto time = time_of_gpu_fault(process);
    const WallTime written{std::chrono::seconds(fault.written)};
    if (!time || (fault.written != 0 && std::chrono::abs(wall_time(timeline.header(), *time) - written) > slack))
      continue;
    if (process.thread(fault.host_thread, *time) != nullptr) return &process;
    const bool is_contained = process.inner_pid != Pid{} && process.inner_pid != process.pid();
    if (is_contained || fault.host_thread == Tid{}) possible.push_back(&process);
  }
  return possible.size() == 1 && !among_others ? possible[0] : nullptr;
}

}  // namespace

bool names_gpu_dump(const std::string& path) {
  std::error_code ignored;
  return std::filesystem::is_regular_file(path, ignored) &&
         (matches_any(path, {".nvcudmp$", ".nvcudmp.gz$"}) || is_gpu_dump(open_file(path, O_RDONLY).get()));
}

GivenDumps::GivenDumps(const std::vector<std::string>& paths) {
  for (const std::string& path : paths) {
    const auto hold = std::make_shared<Fd>(open_file(path, O_RDONLY));
    const auto status = status_of(hold->get());
    if (!*hold || !status) throw Error(ExitStatus::failed, fmt::format("cannot read {}: {}", path, reason()));
    const auto file = std::make_shared<CodeFile>();
    file->identity.second = status->stx_ino;
    file->set_descriptor(hold);
    // No recording numbers its stacks from the top.
    const StackId id{~std::uint64_t{} - waiting_.size()};
    StackUnwound read = unwind_in_sandbox({{id, stack_in_gpu_dump(file)}}, invoking_user()).at(0);
    if (!read.stack.gpu)
      throw Error(ExitStatus::failed, fmt::format("cannot use the GPU core dump {}: {}", path, read.stack.cut));
    waiting_.emplace_back(valid_utf8(path), std::move(read));
  }
}

std::vector<Event> GivenDumps::take_for(const Timeline& timeline, bool among_others) {
  std::vector<Event> events;
  std::erase_if(waiting_, [&](const auto& dump) {
    const auto& [path, read] = dump;
    const Process* owner = owner_of_dump(timeline, *read.stack.gpu, among_others);
    if (owner == nullptr) return false;
    const Time began = owner->cuda.sticky_errors.empty() ? owner->key.started : owner->cuda.sticky_errors[0].call.began;
    events.push_back({.time = timeline.now(), .what = read});
    events.push_back({began, owner->pid(), leader_of(owner->pid()), GpuDump{began, path, {read.id}}});
    return true;
  });
  return events;
}

void GivenDumps::require_all_taken() const {
  if (waiting_.empty()) return;
  const auto& [path, read] = waiting_[0];
  throw Error(ExitStatus::failed, fmt::format("cannot use the GPU core dump {}: going by its thread, {}, and its time, "
                                              "it is of no process that failed in the recording",
                                              path, read.stack.gpu->host_thread));
}

}  // namespace tracegpu
