// What the tables can say that a frame, a program or a message is. The tables themselves say what each role means.
#pragma once

#include <bitset>
#include <string_view>

namespace tracegpu {

enum class Described { frame, program, message, operation, library, thread, kernel, path, filesystem, counter };

// A role's id in a table is its name here, with hyphens.
// clang-format off
#define TRACE_GPU_ROLES(ROLE) \
  ROLE(frame, allocator) ROLE(frame, runtime) ROLE(frame, c_library) ROLE(frame, linker) ROLE(frame, interpreter) \
  ROLE(frame, foreign_call) ROLE(frame, installed) ROLE(frame, tool) ROLE(frame, module_runner) \
  ROLE(frame, decorator) ROLE(frame, gpu_driver) ROLE(frame, gpu_library) ROLE(frame, aborts) \
  ROLE(frame, abort_machinery) ROLE(frame, terminates) ROLE(frame, python_fatal_error) ROLE(frame, python_fatal_format) \
  ROLE(frame, rust_panic) ROLE(frame, needs_no_gil) ROLE(frame, gives_up) ROLE(frame, relays_exit) \
  ROLE(frame, thread_start) ROLE(frame, worker_start) ROLE(frame, helper_start) ROLE(frame, spawns_ranks) \
  ROLE(frame, multiprocessing) ROLE(frame, connection) ROLE(frame, exits) ROLE(frame, awaits_threads) \
  ROLE(frame, threading) ROLE(frame, condition) ROLE(frame, future) ROLE(frame, pool_thread) \
  ROLE(frame, process_pool) ROLE(frame, queue) ROLE(frame, queue_put) ROLE(frame, queue_join) \
  ROLE(frame, loader) ROLE(frame, loader_wait) ROLE(frame, loader_relay) ROLE(frame, event_loop) \
  ROLE(frame, debugger) ROLE(frame, mutex) ROLE(frame, rwlock) ROLE(frame, semaphore) \
  ROLE(frame, condition_variable) ROLE(frame, static_guard) ROLE(frame, once) ROLE(frame, libc_lock) \
  ROLE(frame, yields) ROLE(frame, collective) ROLE(frame, no_collective) ROLE(frame, collective_work) \
  ROLE(frame, gradients) ROLE(frame, extension) ROLE(frame, loader_worker) \
  ROLE(frame, collective_caller) ROLE(frame, runs_collective) ROLE(frame, joins_ranks) ROLE(frame, communicates) \
  ROLE(frame, busy_waits) ROLE(frame, gpu_wait) ROLE(frame, waits_for_workers) ROLE(frame, worker_loop) \
  ROLE(program, launcher) ROLE(program, shell) ROLE(program, wrapper) ROLE(program, timer) \
  ROLE(program, killer) ROLE(program, person) ROLE(program, scheduler) ROLE(program, container_runtime) \
  ROLE(program, memory_monitor) ROLE(program, login) ROLE(program, observer) \
  ROLE(message, killed_process) ROLE(message, failed_process) ROLE(message, lost_peer) ROLE(message, lost_connection) \
  ROLE(message, end_of_input) ROLE(message, peer_timeout) ROLE(message, timeout) ROLE(message, trouble) \
  ROLE(message, signal_word) ROLE(message, format) ROLE(message, heap_damage) \
  ROLE(message, outside_error) ROLE(message, bad_data) ROLE(message, program_error) ROLE(message, fabric_error) ROLE(message, gpu_error) \
  ROLE(filesystem, shared) ROLE(counter, link_fault) ROLE(counter, no_answer) \
  ROLE(operation, sends_or_receives) ROLE(operation, hands_out) ROLE(operation, tears_down) \
  ROLE(library, one_copy) \
  ROLE(thread, serves_collectives) ROLE(thread, acts_for_main) \
  ROLE(path, lock_file) \
  ROLE(kernel, opens_fifo) ROLE(kernel, frozen)

enum class Role {
#define TRACE_GPU_ENUMERATOR(described, name) name,
  TRACE_GPU_ROLES(TRACE_GPU_ENUMERATOR)
#undef TRACE_GPU_ENUMERATOR
  count
};
// clang-format on

class Roles {
 public:
  bool has(Role role) const { return bits_[static_cast<std::size_t>(role)]; }
  void set(Role role, bool has_it = true) { bits_[static_cast<std::size_t>(role)] = has_it; }

  std::string_view name;  // from the first of its rows that gives one; it points into the tables

 private:
  std::bitset<static_cast<std::size_t>(Role::count)> bits_;
};

}  // namespace tracegpu
