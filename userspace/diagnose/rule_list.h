// Every rule, with the kinds of incident that it is asked about.
#pragma once

#include "diagnose/rule.h"

// Root causes come first, and then what is only a symptom. Each has a file in rules/, named after its id.
#define TRACE_GPU_RULES(RULE)                                        \
  RULE(deadlock, Hang)                                               \
  RULE(duplicate_rank, Hang)                                         \
  RULE(raised_then_waits, Hang)                                      \
  RULE(lost_in_fork, Hang)                                           \
  RULE(holder_ended, Hang)                                           \
  RULE(worker_died, Hang)                                            \
  RULE(thread_died, Hang)                                            \
  RULE(exit_blocked, Hang)                                           \
  RULE(descriptor_leaked, Hang)                                      \
  RULE(collective_mismatch, Hang)                                    \
  RULE(process_stopped, Hang)                                        \
  RULE(waits_outside, Hang)                                          \
  RULE(idle_workers, Hang)                                           \
  RULE(loops, Hang)                                                  \
  RULE(rank_not_seen, Hang)                                          \
  RULE(no_progress, Hang)                                            \
  RULE(oom_kill, Kill)                                               \
  RULE(stack_overflow, Crash)                                        \
  RULE(thread_lost_in_fork, Crash, Kill)                             \
  RULE(memory_lost_in_fork, Crash)                                   \
  RULE(filesystem_full, Crash)                                       \
  RULE(mapped_file_changed, Crash)                                   \
  RULE(cuda_after_fork, Crash, Kill, CudaError)                      \
  RULE(device_pointer_on_host, Crash)                                \
  RULE(cuda_stale_handle, Crash, DescriptorsLost, CudaError)         \
  RULE(gpu_xid, Crash, Kill, CudaError, Exception, FailedExit, Hang) \
  RULE(cuda_sticky_error, Crash, CudaError)                          \
  RULE(rank_left_early, Crash, Exception, FailedExit)                \
  RULE(limit_reached, Crash, Exception, FailedExit)                  \
  RULE(loader_failed, FailedExit)                                    \
  RULE(library_clash, Crash)                                         \
  RULE(known_failure, Crash, Exception, FailedExit)                  \
  RULE(crash_at_shutdown, Crash)                                     \
  RULE(code_unloaded, Crash)                                         \
  RULE(not_thread_safe, Crash)                                       \
  RULE(crash_in_exit_handler, Crash)                                 \
  RULE(callback_collected, Crash)                                    \
  RULE(python_without_gil, Crash)                                    \
  RULE(python_object_corrupt, Crash)                                 \
  RULE(misaligned_access, Crash)                                     \
  RULE(division_by_zero, Crash)                                      \
  RULE(truncated_pointer, Crash)                                     \
  RULE(crash_in_allocator, Crash)                                    \
  RULE(out_of_bounds, Crash)                                         \
  RULE(use_after_unmap, Crash)                                       \
  RULE(illegal_instruction, Crash)                                   \
  RULE(no_access_mapping, Crash)                                     \
  RULE(fds_dropped, Crash, DescriptorsLost)                          \
  RULE(fd_limit, Crash, Exception, FailedExit)                       \
  RULE(heap_corruption, Crash)                                       \
  RULE(last_words, Crash)                                            \
  RULE(concurrent_access, Crash)                                     \
  RULE(corrupt_pointer, Crash)                                       \
  RULE(null_pointer, Crash)                                          \
  RULE(python_exception, Exception)                                  \
  RULE(failed_exit, FailedExit)                                      \
  RULE(killed, Crash, Kill)

namespace tracegpu::rules {
#define TRACE_GPU_DECLARE(name, ...) Verdict name(const Case& it);
TRACE_GPU_RULES(TRACE_GPU_DECLARE)
#undef TRACE_GPU_DECLARE
}  // namespace tracegpu::rules
