// The shared memory through which the injected library reaches the collector: a sealed memfd, one for each process.
// The library never waits for a reader, and needs none.
#pragma once

#include <cstdint>

#include "probes/cuda_records.h"

namespace tracegpu::cupti {

// The memfd's name, by which the collector knows it among a process's mappings.
inline constexpr char segment_name[] = "trace-gpu-cuda";
// Names an abstract datagram socket. The library sends the memfd there, so that even a very short life is recorded.
inline constexpr char socket_variable[] = "TRACE_GPU_CUDA_SOCKET";
// An abstract name is known only in the collector's network namespace. So the socket has a twin in the filesystem,
// whose path is this followed by the same name.
inline constexpr char socket_path_prefix[] = "/tmp/.";
// With the value "auto", the library subscribes to CUPTI only where that takes nothing from the job.
inline constexpr char mode_variable[] = "TRACE_GPU_CUPTI";
// Its last byte is the version of this layout and of the table of calls.
inline constexpr std::uint64_t segment_magic = 0x7467'6375'6461'0002;

enum class Status : std::uint32_t {
  starting,
  subscribed,
  no_libcupti,
  refused,
  left_to_job,  // under "auto", the library has not subscribed
  stopped = 6,  // CUPTI has shut itself down after a fatal error
};

// A call that the timeline must not miss.
struct Announcement {
  std::uint64_t sequence;  // its position plus one, once it is whole
  std::uint64_t thread_pointer;
  std::uint32_t tid;            // in the process's own pid namespace
  std::uint32_t slot_at_error;  // plus one, if this call has filled that slot's `log_at_error`
  tg_cuda_call call;
  char text[TG_CUDA_TEXT_SIZE];
};

// Any thread writes, and the newest overwrites the oldest.
struct Ring {
  static constexpr std::uint64_t size = 8192;
  alignas(64) std::uint64_t head;
  alignas(64) Announcement entries[size];
};

enum class SlotState : std::uint32_t { unused, taken, ended };

struct alignas(64) ThreadSlot {
  SlotState state;
  std::uint32_t tid;
  std::uint64_t thread_pointer;
  tg_cuda_log log;
  tg_cuda_log log_at_error;
};

struct SegmentHead {
  std::uint64_t magic;
  std::uint64_t made;  // CLOCK_MONOTONIC
  Status status;
  std::uint32_t cupti_result;
  std::uint64_t stopped;         // when, if that is its status
  std::uint32_t launches_block;  // CUDA_LAUNCH_BLOCKING was 1 as the driver started
};

// The counters that threads contend for have cache lines of their own.
struct Segment {  // NOLINT(clang-analyzer-optin.performance.Padding)
  static constexpr std::uint32_t most_threads = 1024;

  SegmentHead head;
  std::uint32_t slots_claimed;  // ever; the next slot to try
  std::uint64_t lost_calls;     // of threads that found no slot
  alignas(64) __u64 stream_epoch;
  Ring lifecycle;
  Ring frequent;  // all that hot calls announce, so that they cannot push out a context or a stream
  ThreadSlot threads[most_threads];
  std::uint32_t work_logs_claimed;  // ever; the next one to try
  std::uint32_t work_log_is_taken[TG_CUDA_WORK_LOGS];
  alignas(64) tg_cuda_work_log work_logs[TG_CUDA_WORK_LOGS];
};

}  // namespace tracegpu::cupti
