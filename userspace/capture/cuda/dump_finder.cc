#include "capture/cuda/dump_finder.h"

#include <sys/sysmacros.h>

#include "capture/cuda/library_finder.h"
#include "capture/snapshot/process_reader.h"
#include "timeline/cuda/codes.h"

namespace tracegpu {
namespace {

constexpr std::size_t most_written_files = 8;
constexpr Duration longest_dump_time = std::chrono::minutes(10);

std::string is_gpu_dump_as_bytes(int fd) { return is_gpu_dump(fd) ? "yes" : ""; }

}  // namespace

std::shared_ptr<CodeFile> GpuDumpFinder::as_dump(Pid pid, const std::string& path) {
  // One with the driver's own ending is reported even if it cannot be read.
  const bool is_named_so = matches_any(path, {".nvcudmp$", ".nvcudmp.gz$"});
  Fd place = code_.find_own_file(pid, path);
  const auto status = place ? status_of(place.get()) : std::nullopt;
  const auto file = std::make_shared<CodeFile>();
  file->path = path;
  if (!status) {
    file->why_missing = "it could not be found again";
    return is_named_so ? file : nullptr;
  }
  file->device = makedev(status->stx_dev_major, status->stx_dev_minor);
  file->identity = {file->device, status->stx_ino};
  // Where root is squashed, only the job's user can read it.
  file->reader = file_reader_of(leader_of(pid));
  if (!is_named_so && inspector_.parse(is_gpu_dump_as_bytes, place.get(), file->device).value_or("").empty())
    return nullptr;
  const auto hold = std::make_shared<Fd>(std::move(place));
  file->set_descriptor(hold);
  code_.hold(pid, hold);
  return file;
}

std::optional<Event> GpuDumpFinder::observe(const Event& event) {
  if (const auto* mapping = std::get_if<Mapping>(&event.what); mapping != nullptr && is_cuda_driver(*mapping))
    written_[event.pid];
  const auto entry = written_.find(event.pid);
  if (entry == written_.end()) return std::nullopt;
  if (std::holds_alternative<ProcessExited>(event.what) || std::holds_alternative<MemoryCleared>(event.what)) {
    written_.erase(entry);
    return std::nullopt;
  }
  std::deque<Written>& files = entry->second;
  if (const auto* call = std::get_if<OutsideCall>(&event.what); call != nullptr && call->act == Act::opened_to_write) {
    std::erase_if(files, [&](const Written& each) { return each.path == call->path; });
    files.push_front({event.time, call->path});
    files.resize(std::min(files.size(), most_written_files));
  }
  const auto* call = std::get_if<CudaCall>(&event.what);
  if (call != nullptr ? !is_sticky(call->result.value_or(0)) : !shows_a_failure(event)) return std::nullopt;
  for (const Written& each : std::exchange(files, {})) {
    const auto dump = event.time - each.time < longest_dump_time ? as_dump(event.pid, each.path) : nullptr;
    if (dump)
      return Event{event.time, event.pid, event.tid,
                   GpuDump{each.time, each.path, {new_look_stack(), stack_in_gpu_dump(dump)}}};
  }
  return std::nullopt;
}

}  // namespace tracegpu
