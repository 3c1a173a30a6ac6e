// The frames of a living interpreter's threads. It reads what bpf/python.h reads of a thread that is dying.
#pragma once

#include "capture/snapshot/python_objects.h"

namespace tracegpu {

struct LivingFrame {
  using Object = PythonObjects::Object;

  Object code = 0;
  Object globals = 0;
  int instruction = 0;
  std::string function;  // without its class
  std::string file;
  Roles roles;
  bool is_users = false;  // it is neither the standard library's nor an installed package's
  // The variables come first, and then the values that it is working on. The last of those may be stale.
  std::vector<Object> slots;
  std::size_t variable_count = 0;
  // Unlike the instruction, this stays the same when Python 3.11 specializes a call that a loop keeps making.
  int line = 0;

  bool is(std::string_view file_end, std::string_view name) const {
    return function == name && file.ends_with(file_end);
  }
  Object self() const { return variable_count > 0 && !slots.empty() ? slots[0] : 0; }
};

struct LivingThread {
  std::uint64_t state = 0;  // its PyThreadState, or 0 if it has none
  RawPythonStack stack;
  std::vector<LivingFrame> frames;  // innermost first
};

class PythonThreads {
 public:
  explicit PythonThreads(PythonObjects& objects);

  LivingThread read(Address thread_pointer);
  // Only what names its frames, which is several times cheaper.
  RawPythonStack read_stack(Address thread_pointer);
  // The frames of a suspended coroutine and of those that it awaits.
  LivingThread read_coroutine(PythonObjects::Object coroutine);
  bool has(Address thread_pointer) const { return states_.contains(thread_pointer); }
  bool is_in_gil(std::uint64_t address) const { return address - gil_ < objects_.interpreter().layout.gil_size; }

 private:
  void read_frame(std::uint64_t frame, LivingThread& thread);

  PythonObjects& objects_;
  bool with_variables_ = true;
  std::uint64_t interpreter_ = 0;
  std::uint64_t gil_ = 0;
  std::map<Address, std::uint64_t> states_;  // by pthread_t
};

}  // namespace tracegpu
