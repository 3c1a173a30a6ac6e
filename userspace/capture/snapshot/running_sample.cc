#include "capture/snapshot/running_sample.h"

#include <linux/perf_event.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>
#include <bit>

#include "base/bytes.h"
#include "capture/arch/cpu.h"

namespace tracegpu {
namespace {

constexpr std::size_t sampled_stack_size = 24 << 10;
const std::size_t control_size = getpagesize(), sample_ring_size = std::max<std::size_t>(32 << 10, control_size);

}  // namespace

Sampler::Sampler(Tid tid, Duration after) {
  perf_event_attr attributes{};
  attributes.size = sizeof(attributes);
  attributes.type = PERF_TYPE_SOFTWARE;
  attributes.config = PERF_COUNT_SW_TASK_CLOCK;
  attributes.sample_period = after.count();
  attributes.sample_type = PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER;
  attributes.sample_regs_user = arch::sampled_register_mask();
  attributes.sample_stack_user = sampled_stack_size;
  attributes.disabled = 1;
  attributes.wakeup_events = 1;
  event_.reset(static_cast<int>(syscall(SYS_perf_event_open, &attributes, number(tid), -1, -1, PERF_FLAG_FD_CLOEXEC)));
  if (!event_) return;
  void* ring = mmap(nullptr, control_size + sample_ring_size, PROT_READ | PROT_WRITE, MAP_SHARED, event_.get(), 0);
  if (ring == MAP_FAILED) return;
  ring_ = ring;
  ioctl(event_.get(), PERF_EVENT_IOC_REFRESH, 1);
}

Sampler::~Sampler() {
  if (ring_ != nullptr) munmap(ring_, control_size + sample_ring_size);
}

std::optional<Sample> Sampler::take(Duration limit) const {
  if (refused()) return std::nullopt;
  pollfd readable{event_.get(), POLLIN, 0};
  poll(&readable, 1, static_cast<int>(std::chrono::ceil<std::chrono::milliseconds>(limit).count()));
  const auto* control = static_cast<const perf_event_mmap_page*>(ring_);
  const std::uint64_t written = __atomic_load_n(&control->data_head, __ATOMIC_ACQUIRE);
  const std::string_view record =
      as_bytes(static_cast<const char*>(ring_) + control_size, std::min<std::uint64_t>(written, sample_ring_size));

  // The registers follow the head. Then come the room for the stack, the stack, and how much of it was filled.
  struct Head {
    perf_event_header header;
    std::uint64_t abi;
  };
  const auto head = read_at<Head>(record, 0);
  std::vector<std::uint64_t> registers(std::popcount(arch::sampled_register_mask()));
  const std::size_t stack_at = sizeof(Head) + (registers.size() + 1) * sizeof(std::uint64_t);
  const auto room = read_at<std::uint64_t>(record, stack_at - sizeof(std::uint64_t));
  if (!head || !room || head->header.type != PERF_RECORD_SAMPLE || head->abi == PERF_SAMPLE_REGS_ABI_NONE)
    return std::nullopt;
  std::memcpy(registers.data(), &record[sizeof(Head)], registers.size() * sizeof(std::uint64_t));
  const std::uint64_t filled = read_at<std::uint64_t>(record, stack_at + *room).value_or(0);
  return Sample{arch::registers_of_sample(registers), std::string(record.substr(stack_at, std::min(filled, *room))),
                (head->header.misc & PERF_RECORD_MISC_CPUMODE_MASK) == PERF_RECORD_MISC_KERNEL};
}

}  // namespace tracegpu
