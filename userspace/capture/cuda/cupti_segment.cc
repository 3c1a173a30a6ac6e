#include "capture/cuda/cupti_segment.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/statfs.h>

#include <algorithm>

#include "base/bytes.h"
#include "capture/cuda/decoder.h"
#include "probes/cuda_calls.h"

namespace tracegpu {
namespace {

template <class T>
T load(const T& shared) {
  T value;
  __atomic_load(&shared, &value, __ATOMIC_ACQUIRE);
  return value;
}

template <class T>
T copy_of(const T& shared) {
  const T copy = shared;
  std::atomic_thread_fence(std::memory_order_seq_cst);
  return copy;
}

std::string cupti_result_name(std::uint32_t result) {
  switch (result) {
    case 15:
      return "CUPTI_ERROR_NOT_INITIALIZED: there is no GPU, or the driver is older than this libcupti";
    case 39:
      return "another tool has its one subscriber slot";
    case 999:
      return "CUPTI_ERROR_UNKNOWN, as when there is no GPU";
    default:
      return fmt::format("error {}", result);
  }
}

}  // namespace

std::unique_ptr<CuptiSegment> CuptiSegment::map(int fd) {
  // The seal comes first: only then does the size stand. A hole in hugetlbfs can be a SIGBUS too.
  const int seals = fcntl(fd, F_GET_SEALS);
  struct stat status {};
  struct statfs filesystem {};
  if (seals < 0 || (seals & F_SEAL_SHRINK) == 0 || fstat(fd, &status) != 0 || fstatfs(fd, &filesystem) != 0 ||
      status.st_size != sizeof(cupti::Segment) || filesystem.f_type != TMPFS_MAGIC) {
    return nullptr;
  }
  void* memory = mmap(nullptr, sizeof(cupti::Segment), PROT_READ, MAP_SHARED, fd, 0);
  if (memory == MAP_FAILED) return nullptr;
  madvise(memory, sizeof(cupti::Segment), MADV_DONTFORK);
  std::unique_ptr<CuptiSegment> segment(new CuptiSegment(static_cast<cupti::Segment*>(memory), status.st_ino));
  return load(segment->shared_->head.magic) == cupti::segment_magic ? std::move(segment) : nullptr;
}

CuptiSegment::~CuptiSegment() { munmap(const_cast<cupti::Segment*>(shared_), sizeof(cupti::Segment)); }

Time CuptiSegment::made() const { return time_from_ns(std::min(load(shared_->head.made), std::uint64_t{1} << 62)); }
cupti::Status CuptiSegment::status() const { return load(shared_->head.status); }

bool CuptiSegment::launches_block() const { return load(shared_->head.launches_block) == 1; }

bool CuptiSegment::is_subscribed(Time time) const {
  const cupti::Status now = status();
  if (now != cupti::Status::stopped) return now == cupti::Status::subscribed;
  return time < time_from_ns(std::min(load(shared_->head.stopped), std::uint64_t{1} << 62));
}

std::string CuptiSegment::failure() const {
  switch (status()) {
    case cupti::Status::subscribed:
      return {};
    case cupti::Status::starting:
      return "the injected library has not finished subscribing to CUPTI";
    case cupti::Status::no_libcupti:
      return "the injected library found no libcupti 12 or 13 on the job's library path";
    case cupti::Status::refused:
      return fmt::format("CUPTI refused the subscription ({})", cupti_result_name(load(shared_->head.cupti_result)));
    case cupti::Status::left_to_job:
      return "CUPTI is left to the profilers that the program may start";
    case cupti::Status::stopped:
      return fmt::format("CUPTI shut itself down after a fatal error of its own (number {})",
                         load(shared_->head.cupti_result));
  }
  return "the job has overwritten the injected library's shared memory";
}

void CuptiSegment::drain(const cupti::Ring& ring, Cursor& cursor, std::vector<cupti::Announcement>& read) {
  constexpr std::size_t most_unfinished = 64;
  const std::uint64_t head = load(ring.head);
  const auto take = [&](std::uint64_t position) {
    const cupti::Announcement& shared = ring.entries[position % cupti::Ring::size];
    const bool ready = load(shared.sequence) == position + 1;
    const cupti::Announcement copy = copy_of(shared);
    if (ready && load(shared.sequence) == position + 1) {
      read.push_back(copy);
    } else if (!ready && head - position <= cupti::Ring::size && cursor.unfinished.size() < most_unfinished) {
      // Its writer is off the CPU in the middle of it, or has died there. Other threads' calls do not wait for it.
      cursor.unfinished.push_back(position);
    } else {
      lost_++;
    }
  };
  std::ranges::for_each(std::exchange(cursor.unfinished, {}), take);
  if (head - cursor.next > cupti::Ring::size) {
    lost_ += std::min<std::uint64_t>(head - cursor.next - cupti::Ring::size, UINT32_MAX);
    cursor.next = head - cupti::Ring::size;
  }
  for (; cursor.next != head; cursor.next++) take(cursor.next);
}

std::uint64_t CuptiSegment::drain(Pid pid, Time earliest, Time latest, std::vector<Captured>& out) {
  std::vector<cupti::Announcement> read;
  drain(shared_->lifecycle, cursors_[0], read);
  drain(shared_->frequent, cursors_[1], read);
  // Those from before the trace all get the same date, and must keep their order.
  std::ranges::stable_sort(read, {}, [](const auto& a) { return std::max(a.call.began, a.call.ended); });
  int errors_left = 64;
  for (const cupti::Announcement& announced : read) {
    const Tid tid{static_cast<int>(announced.tid)};
    auto call = decode_call(announced.call, tid, text_in(announced.text));
    if (!call) {
      lost_++;
      continue;
    }
    const Time time = std::max(earliest, std::min(call->ended.value_or(call->began), latest));
    const auto add = [&](Event::What what) {
      out.push_back({.event = {time, pid, tid, std::move(what)}, .cupti_thread = Address{announced.thread_pointer}});
    };
    add(std::move(*call));
    if (announced.slot_at_error == 0) continue;
    if (errors_left-- > 0) {
      add(read_log(announced.slot_at_error - 1, tid, true, true));
    } else {
      lost_++;
    }
  }
  const std::uint64_t by_job = std::min<std::uint64_t>(load(shared_->lost_calls), UINT32_MAX);
  if (by_job > lost_by_job_) lost_ += by_job - std::exchange(lost_by_job_, by_job);
  return std::exchange(lost_, 0);
}

std::vector<CuptiSegment::ThreadLog> CuptiSegment::threads() const {
  std::vector<ThreadLog> logs;
  const std::uint32_t used = std::min(load(shared_->slots_claimed), cupti::Segment::most_threads);
  for (std::uint32_t i = 0; i < used; i++) {
    const cupti::ThreadSlot& slot = shared_->threads[i];
    const cupti::SlotState state = load(slot.state);
    if (state != cupti::SlotState::taken && state != cupti::SlotState::ended) continue;
    logs.push_back({Tid(load(slot.tid)), Address{load(slot.thread_pointer)}, state == cupti::SlotState::ended, i});
  }
  return logs;
}

CudaThreadSeen CuptiSegment::read_log(std::uint32_t slot, Tid tid, bool at_error, bool with_work) const {
  const cupti::ThreadSlot& thread = shared_->threads[slot % cupti::Segment::most_threads];
  const tg_cuda_log& shared = at_error ? thread.log_at_error : thread.log;
  const __u64 count = load(shared.count);
  tg_cuda_log first = copy_of(shared);
  first.count = count;
  CudaThreadSeen seen = decode_log(first, copy_of(shared), tid);
  seen.at_error = at_error;
  if (!with_work || first.work_log == 0) return seen;
  const tg_cuda_work_log& shared_work = shared_->work_logs[(first.work_log - 1) % TG_CUDA_WORK_LOGS];
  const __u64 work_count = load(shared_work.count);
  const auto work = std::make_unique<tg_cuda_work_log>(shared_work);
  std::atomic_thread_fence(std::memory_order_seq_cst);
  work->count = work_count;
  decode_work(*work, load(shared_work.count), tid, seen);
  return seen;
}

}  // namespace tracegpu
