#include "capture/cuda/memory_watch.h"

#include <fmt/core.h>
#include <unistd.h>

#include "base/text.h"
#include "capture/cuda/nvml.h"
#include "capture/detached_task.h"
#include "capture/program.h"
#include "timeline/cuda/codes.h"

namespace tracegpu {
namespace {

using namespace std::chrono_literals;

bool tells_of_full_gpu(std::string_view type, std::string_view text) {
  return std::ranges::any_of(knowledge().failures, [&](const KnownFailure& row) {
    return row.short_of == Resource::gpu_memory && (row.exception.empty() || matches_any(type, row.exception)) &&
           (row.text.empty() || matches_any(text, row.text));
  });
}

bool shows_full_gpu(const Event& event) {
  return std::visit(Overloaded{[](const CudaCall& call) { return call.result == cuda_out_of_memory; },
                               [](const ExceptionSeen& seen) {
                                 return std::ranges::any_of(seen.chain, [](const PythonException& each) {
                                   return tells_of_full_gpu(each.type, each.text);
                                 });
                               },
                               [](const AbortTexts& texts) {
                                 return tells_of_full_gpu(texts.exception_type, texts.exception_text) ||
                                        tells_of_full_gpu({}, texts.printed);
                               },
                               [](const auto&) { return false; }},
                    event.what);
}

// Reading an environment takes a lock that its process may hold for ever.
std::vector<GpuMemory> with_users_described(std::vector<GpuMemory> gpus) {
  constexpr std::size_t start_field = 20;  // of /proc/PID/stat, counted from the end of the name
  timespec since_boot{};
  clock_gettime(CLOCK_BOOTTIME, &since_boot);
  const Time boot = Clock::now() - std::chrono::seconds(since_boot.tv_sec) - Duration(since_boot.tv_nsec);
  for (GpuMemory& gpu : gpus) {
    for (GpuUser& user : gpu.users) {
      const auto file = [&](const char* name) {
        return read_file(fmt::format("/proc/{}/{}", user.pid, name)).value_or("");
      };
      const std::string status = file("stat");
      const std::size_t open = status.find('('), close = status.rfind(')');
      if (open == std::string::npos || close == std::string::npos) continue;
      user.name = valid_utf8(status.substr(open + 1, close - open - 1));
      const auto fields = split(std::string_view(status).substr(close), ' ');
      if (const auto ticks =
              fields.size() > start_field ? parse_integer<std::int64_t>(fields[start_field]) : std::nullopt)
        user.started = boot + *ticks * (Duration(1s) / sysconf(_SC_CLK_TCK));
      user.rank = describe_program("", "", file("environ"), 0).rank;
    }
  }
  return gpus;
}

}  // namespace

std::optional<Event> GpuMemoryWatch::observe(const Event& event) {
  const auto owner = shows_full_gpu(event) ? code_.user_of(event.pid) : std::nullopt;
  if (!owner) return std::nullopt;
  // The ranks of a host fail together, and one reading serves them all.
  if (const Time began = Clock::now(); began - read_at_ > std::max<Duration>(1s, 50 * took_)) {
    latest_ = read_gpu_memory();
    owners_.clear();
    for (const GpuMemory& gpu : latest_) {
      for (const GpuUser& user : gpu.users) {
        const auto traced = code_.user_of(user.pid);
        if (const auto uid = traced ? traced : accountable_user(user.pid)) owners_[user.pid] = *uid;
      }
    }
    latest_ = result_within(200ms, [gpus = latest_] { return with_users_described(gpus); }).value_or(latest_);
    read_at_ = began;
    took_ = Clock::now() - began;
  }
  if (latest_.empty()) return std::nullopt;
  GpuCensus census{read_at_, latest_};
  for (GpuMemory& gpu : census.gpus) {
    for (GpuUser& user : gpu.users) {
      const auto found = owners_.find(user.pid);
      if (found != owners_.end() && found->second == *owner) continue;
      if (!names_other_users_ && *owner != 0) user = {.memory = user.memory};
      user.of_other_user = found != owners_.end();
    }
  }
  return Event{event.time, event.pid, event.tid, std::move(census)};
}

}  // namespace tracegpu
