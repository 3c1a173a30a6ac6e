// A seeded job that the kernel could have run: its processes map, free, fork, kill and fault in a few shared slots of
// memory, so that each address has a tangled past.
#pragma once

#include <fmt/core.h>

#include <map>
#include <random>

#include "scenario.h"

namespace tracegpu::test {

// Why a process died: the one finding that may be called observed, and words that it must hold.
struct Cause {
  std::string id;
  std::string words;
};

class RandomJob : public Scenario {
 public:
  explicit RandomJob(unsigned seed) : random_(seed) {
    living_[1] = {};
    for (int i = 0; i < 80; i++) step();
    add(0, 0, TraceEnded{"exit"});
  }

  // Of the failure at this time.
  const Cause& cause(Time time) const { return causes_.at(time); }

 private:
  static constexpr int slots = 4;
  static constexpr std::uint64_t slot_size = 0x100000;

  struct Slot {
    std::string protection;  // empty if it is not mapped
    bool copied = true;
    Cause cause_of_a_fault;
  };
  using Memory = std::array<Slot, slots>;

  static Range range_of(int slot) { return range((2 * slot + 2) * slot_size, (2 * slot + 3) * slot_size); }
  int below(std::size_t count) { return static_cast<int>(random_() % count); }
  int any_process() { return std::next(living_.begin(), below(living_.size()))->first; }

  void step() {
    const int pid = any_process();
    const int index = below(slots);
    Slot& slot = living_[pid][index];
    const Range where = range_of(index);
    const int choice = below(20);
    if (choice < 6) {
      const std::string protection = std::array{"rw-p", "rw-p", "r--p", "---p"}[below(4)];
      slot = {protection, true, {"no-access-mapping", protection}};
      // As the kernel does, this drops what was there, and its advice with it.
      add(pid, pid, Unmapped{where});
      map(pid, where, slot.protection);
    } else if (choice < 10 && !slot.protection.empty()) {
      slot = {};
      // What mremap leaves behind cannot be known.
      if (choice != 9) slot.cause_of_a_fault = {"use-after-unmap", fmt::format("Thread {} unmapped", pid)};
      add(pid, pid, Unmapped{where, choice == 9 ? Removal::mremap : Removal::munmap});
    } else if (choice < 12 && !slot.protection.empty()) {
      slot.copied = !slot.copied;
      add(pid, pid, ForkAdvised{where, slot.copied});
    } else if (choice < 17) {
      fork_from(pid);
    } else if (pid != 1) {
      fail(pid, slot, where);
    }
  }

  void fork_from(int parent) {
    // A pid is given out again, but not while a record of its last owner could still be on its way.
    int child = 2;
    while (living_.contains(child) || now() - ended_[child] < 30ms) child++;
    living_[child] = living_[parent];
    for (Slot& slot : living_[child]) {
      if (!slot.copied) slot = {.cause_of_a_fault = {"memory-lost-in-fork", "MADV_DONTFORK"}};
    }
    fork(parent, child);
  }

  void fail(int pid, const Slot& slot, Range where) {
    const int how = below(8);
    const Time time = now() + 1ms;
    if (how == 0) {
      const int killer = any_process();
      causes_[time] = {"killed",
                       killer == pid ? fmt::format("thread {} sent", pid) : fmt::format("sender (pid {},", killer)};
      kill(killer, pid);
    } else if (how == 1) {
      end(pid, 0);
    } else if (slot.protection == "rw-p") {
      causes_[time] = {"null-pointer", "0x8"};
      segfault(pid);
    } else {
      causes_[time] = slot.cause_of_a_fault;
      fault(pid, pid,
            {.signal = SIGSEGV,
             .code = slot.protection.empty() ? SEGV_MAPERR : SEGV_ACCERR,
             .address = where.start + 0x8000,
             .access = "write"});
      end(pid, SIGSEGV);
    }
    living_.erase(pid);
    ended_[pid] = now();
  }

  std::mt19937 random_;
  std::map<int, Memory> living_;
  std::map<int, Time> ended_;
  std::map<Time, Cause> causes_;
};

}  // namespace tracegpu::test
