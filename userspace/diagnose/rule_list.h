// Every rule, with whose fault its cause is and the kinds of incident that it is asked about. Where the fault depends
// on the evidence, it is `unknown` here, and the rule says.
#pragma once

#include "diagnose/rule.h"

// Root causes come first, and then what is only a symptom. Each has a file in rules/, named after it.
#define TRACE_GPU_RULES(RULE)                                                 \
  RULE(host_silent, host, Crash, Kill, Exception, FailedExit, Hang)           \
  RULE(network_fault, network, Crash, Exception, FailedExit, Hang)            \
  RULE(deadlock, job, Hang)                                                   \
  RULE(duplicate_rank, job, Hang)                                             \
  RULE(raised_then_waits, unknown, Hang)                                      \
  RULE(lost_in_fork, job, Hang)                                               \
  RULE(holder_ended, job, Hang)                                               \
  RULE(worker_died, unknown, Hang)                                            \
  RULE(thread_died, job, Hang)                                                \
  RULE(exit_blocked, job, Hang)                                               \
  RULE(descriptor_leaked, job, Hang)                                          \
  RULE(collective_mismatch, job, Hang)                                        \
  RULE(process_stopped, unknown, Hang)                                        \
  RULE(waits_outside, unknown, Hang)                                          \
  RULE(idle_workers, job, Hang)                                               \
  RULE(loops, unknown, Hang)                                                  \
  RULE(rank_not_seen, unknown, Hang)                                          \
  RULE(no_progress, unknown, Hang)                                            \
  RULE(short_of_cpu, unknown, Slow)                                           \
  RULE(lossy_link, network, Slow)                                             \
  RULE(gpu_throttled, host, Slow)                                             \
  RULE(extra_time, unknown, Slow)                                             \
  RULE(oom_kill, limit, Kill)                                                 \
  RULE(stack_overflow, job, Crash)                                            \
  RULE(thread_lost_in_fork, job, Crash, Kill)                                 \
  RULE(memory_lost_in_fork, job, Crash)                                       \
  RULE(filesystem_full, limit, Crash)                                         \
  RULE(mapped_file_changed, job, Crash)                                       \
  RULE(cuda_after_fork, job, Crash, Kill, CudaError)                          \
  RULE(device_pointer_on_host, job, Crash)                                    \
  RULE(cuda_stale_handle, job, Crash, DescriptorsLost, CudaError)             \
  RULE(gpu_kernel_fault, unknown, Crash, CudaError, Exception, FailedExit)    \
  RULE(gpu_xid, unknown, Crash, Kill, CudaError, Exception, FailedExit, Hang) \
  RULE(cuda_sticky_error, unknown, Crash, CudaError)                          \
  RULE(rank_left_early, job, Crash, Exception, FailedExit)                    \
  RULE(gpu_out_of_memory, limit, Crash, Exception, FailedExit)                \
  RULE(limit_reached, limit, Crash, Exception, FailedExit)                    \
  RULE(file_moved, job, Crash, Exception, FailedExit)                         \
  RULE(file_raced, job, Crash, Exception, FailedExit)                         \
  RULE(storage_failed, storage, Crash, Exception, FailedExit)                 \
  RULE(file_unfinished, job, Crash, Exception, FailedExit)                    \
  RULE(shared_offset, job, Crash, Exception, FailedExit)                      \
  RULE(port_in_use, unknown, Crash, Exception, FailedExit)                    \
  RULE(peer_closed, job, Crash, Exception, FailedExit)                        \
  RULE(connect_failed, job, Crash, Exception, FailedExit)                     \
  RULE(wrong_library, job, Exception)                                         \
  RULE(loader_failed, unknown, FailedExit)                                    \
  RULE(library_clash, job, Crash)                                             \
  RULE(known_failure, unknown, Crash, Exception, FailedExit)                  \
  RULE(crash_at_shutdown, job, Crash)                                         \
  RULE(code_unloaded, job, Crash)                                             \
  RULE(not_thread_safe, job, Crash)                                           \
  RULE(crash_in_exit_handler, job, Crash)                                     \
  RULE(callback_collected, job, Crash)                                        \
  RULE(python_without_gil, job, Crash)                                        \
  RULE(python_object_corrupt, job, Crash)                                     \
  RULE(misaligned_access, job, Crash)                                         \
  RULE(division_by_zero, job, Crash)                                          \
  RULE(truncated_pointer, job, Crash)                                         \
  RULE(crash_in_allocator, job, Crash)                                        \
  RULE(out_of_bounds, job, Crash)                                             \
  RULE(use_after_unmap, job, Crash)                                           \
  RULE(illegal_instruction, job, Crash)                                       \
  RULE(no_access_mapping, unknown, Crash)                                     \
  RULE(fds_dropped, limit, Crash, DescriptorsLost)                            \
  RULE(fd_limit, limit, Crash, Exception, FailedExit)                         \
  RULE(heap_corruption, job, Crash)                                           \
  RULE(last_words, unknown, Crash)                                            \
  RULE(concurrent_access, job, Crash)                                         \
  RULE(corrupt_pointer, job, Crash)                                           \
  RULE(null_pointer, unknown, Crash)                                          \
  RULE(python_exception, unknown, Exception)                                  \
  RULE(failed_exit, unknown, FailedExit)                                      \
  RULE(killed, unknown, Crash, Kill)

namespace tracegpu::rules {
#define TRACE_GPU_DECLARE(name, ...) Verdict name(const Case& it);
TRACE_GPU_RULES(TRACE_GPU_DECLARE)
#undef TRACE_GPU_DECLARE
}  // namespace tracegpu::rules
