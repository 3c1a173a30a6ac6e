#include "timeline/cuda/xid_address.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>

#include "base/text.h"
#include "timeline/cuda/view.h"
#include "timeline/cuda/xid_view.h"

namespace tracegpu {
namespace {

// The line is read a little late, and a process frees its memory once it has seen the error.
Time time_of_gpu_fault(const Process& process, const GpuXid& xid, Time time) {
  time = std::min(time, xid.first);
  for (const CudaStickyError& error : process.cuda.sticky_errors) {
    if (error.repaired.value_or(Time::max()) > time) time = std::min(time, error.call.began);
  }
  return time;
}

// The driver maps memory in blocks of 2 MiB, so an overrun of even a small allocation may first fault that far away.
std::optional<NearMemory> nearest_allocation(const CudaState& cuda, Address page, Time time) {
  constexpr std::uint64_t block = 2 << 20;
  std::optional<NearMemory> nearest;
  const auto consider = [&](const CudaObject& object) {
    if (object.kind < CudaKind::device_memory || object.size == 0 || !is_live_at(object, time)) return;
    const NearMemory near = page < object.handle
                                ? NearMemory{&object, GpuPlace::before_start, object.handle - page}
                                : NearMemory{&object, GpuPlace::past_end, page - (object.handle + object.size)};
    if (near.distance <= std::max(block, object.size) && (!nearest || near.distance < nearest->distance))
      nearest = near;
  };
  for (const auto& [key, object] : cuda.live) consider(object);
  std::ranges::for_each(cuda.destroyed, consider);
  return nearest;
}

std::string at_line(const Timeline& timeline, const std::optional<CudaAct>& act) {
  if (const Frame* line = allocating_line(timeline, act)) return " at " + describe(*line);
  return act && !act->call.empty() ? " by " + act->call : "";
}

}  // namespace

// "... faulted @ 0x7fd7_90743000. Fault is of type FAULT_PDE ACCESS_TYPE_VIRT_READ"
std::optional<GpuPageFault> page_fault_in(const GpuXid& xid) {
  constexpr std::string_view mark = "faulted @ 0x";
  const auto has = [&](std::string_view part) { return xid.text.find(part) != std::string::npos; };
  if (xid.code != 31 || !has(mark) || has("ACCESS_TYPE_PHYS") || has("UNRECOGNIZED_FAULT")) return std::nullopt;
  std::string digits = xid.text.substr(xid.text.find(mark) + mark.size());
  std::erase(digits, '_');
  std::uint64_t address = 0;
  if (std::from_chars(digits.data(), digits.data() + digits.size(), address, 16).ec != std::errc{}) return std::nullopt;
  return {{Address{address}, has("_ATOMIC") ? "atomic" : has("_WRITE") ? "write" : has("_READ") ? "read" : ""}};
}

std::vector<NearMemory> memory_near(const Process& process, const GpuXid& xid, Time time) {
  const auto fault = page_fault_in(xid);
  if (!fault) return {};
  time = time_of_gpu_fault(process, xid, time);
  std::vector<NearMemory> found;
  if (const CudaObject* holder = cuda_memory_at(process.cuda, fault->page, time)) {
    const bool reserved = holder->kind == CudaKind::reservation;
    const GpuPlace place = !is_live_at(*holder, time) ? GpuPlace::freed
                           : reserved                 ? GpuPlace::reserved
                                                      : GpuPlace::inside;
    found.push_back({holder, place, fault->page - holder->handle});
    if (place == GpuPlace::inside) return found;
  }
  if (const auto nearest = nearest_allocation(process.cuda, fault->page, time)) found.push_back(*nearest);
  return found;
}

const Frame* allocating_line(const Timeline& timeline, const std::optional<CudaAct>& act) {
  const Stack* stack = act ? timeline.stack(act->stack) : nullptr;
  if (stack == nullptr) return nullptr;
  const auto users = std::ranges::find_if(stack->frames, [](const Frame& frame) {
    return frame.kind == FrameKind::python && !frame.file.empty() && !is_framework(frame);
  });
  if (users != stack->frames.end()) return &*users;
  // The runtime library and a framework's allocator make every allocation, so they tell none from another.
  const auto own = std::ranges::find_if(stack->frames, [](const Frame& frame) {
    return !is_runtime(frame) && !frame.is(Role::gpu_library) && frame.kind == FrameKind::native &&
           !frame.function.empty();
  });
  return own != stack->frames.end() ? &*own : nullptr;
}

std::string describe(const Timeline& timeline, const NearMemory& near) {
  const CudaObject& memory = *near.memory;
  const std::string what = fmt::format("{} {}{}", format_size(memory.size),
                                       memory.kind == CudaKind::reservation ? "of addresses reserved" : "allocated",
                                       at_line(timeline, memory.made));
  const std::string within_page = "less than " + format_size(gpu_fault_page);
  const std::string distance = near.distance == 0 ? within_page : "about " + format_size(near.distance);
  switch (near.place) {
    case GpuPlace::inside:
      return fmt::format("{} into {}", distance, what);
    case GpuPlace::freed:
      return fmt::format("{} into {} and already freed{}", distance, what, at_line(timeline, memory.destroyed));
    case GpuPlace::reserved:
      return fmt::format("{} into {}, where no memory was mapped", distance, what);
    case GpuPlace::past_end:
      return fmt::format("{} past the end of {}", distance, what);
    case GpuPlace::before_start:
      break;
  }
  const bool adjacent = near.distance <= gpu_fault_page;
  return fmt::format("{} before the start of {}", adjacent ? "at most " + format_size(gpu_fault_page) : distance, what);
}

std::vector<StackRef> xid_stacks(const Timeline& timeline, const Process& process, Time time) {
  std::vector<StackRef> stacks;
  for (const auto& [xid, tie] : xids_around(timeline, process, time)) {
    if (tie != XidTie::own) continue;
    for (const NearMemory& near : memory_near(process, *xid, time)) {
      if (near.memory->made) stacks.push_back(near.memory->made->stack);
      if (near.place == GpuPlace::freed && near.memory->destroyed) stacks.push_back(near.memory->destroyed->stack);
    }
  }
  return stacks;
}

}  // namespace tracegpu
