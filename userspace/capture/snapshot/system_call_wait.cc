#include "capture/snapshot/system_call_wait.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <linux/futex.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/wait.h>

#include <algorithm>
#include <sstream>

#include "base/text.h"
#include "capture/arch/cpu.h"
#include "capture/proc_files.h"

namespace tracegpu {
namespace {

class CallReader {
 public:
  CallReader(const tg_task_found& thread, const std::vector<tg_task_found>& siblings, Time began, ProcessMemory& memory)
      : task_(thread.task),
        siblings_(siblings),
        began_(began),
        memory_(memory),
        argument_(arch::syscall_arguments(thread.registers)) {}

  BlockedCall read(std::string_view name) {
    const auto is = [&](std::string_view names) { return std::ranges::count(split(names, ' '), name) > 0; };
    if (name == "futex") {
      read_futex();
    } else if (is("read readv pread64 preadv preadv2 recvfrom recvmsg recvmmsg accept accept4 splice getdents64 "
                  "fstat")) {
      await(argument_[0], false);
    } else if (is("write writev pwrite64 pwritev pwritev2 sendto sendmsg sendmmsg sendfile connect fsync fdatasync")) {
      await(argument_[0], true);
    } else if (is("poll ppoll")) {
      read_poll(name == "ppoll");
    } else if (is("select pselect6")) {
      read_select(name == "select");
    } else if (is("epoll_wait epoll_pwait epoll_pwait2")) {
      read_epoll(name == "epoll_pwait2");
    } else if (name == "flock" || (name == "fcntl" && (argument_[1] == F_SETLKW || argument_[1] == F_OFD_SETLKW))) {
      await(argument_[0], true);
      wait_.kind = WaitKind::file_lock;
    } else if (is("wait4 waitid vfork clone clone3")) {
      read_child(name);
    } else if (is("open creat stat lstat access readlink statfs chdir mkdir unlink rename execve")) {
      read_path(argument_[0]);
    } else if (is("openat openat2 newfstatat statx faccessat faccessat2 readlinkat mkdirat unlinkat renameat")) {
      read_path(argument_[1]);
    } else if (is("nanosleep clock_nanosleep restart_syscall")) {
      read_sleep(name);
    } else if (is("pause rt_sigsuspend rt_sigtimedwait")) {
      wait_.kind = WaitKind::signal;
      if (name == "rt_sigtimedwait") time_out_after(argument_[2]);
    }
    return {std::move(wait_), has_timeout_};
  }

 private:
  static constexpr std::uint64_t most_descriptors = 1024;

  void await(std::uint64_t descriptor, bool to_write) {
    wait_.kind = WaitKind::descriptors;
    if (static_cast<int>(descriptor) >= 0 && wait_.descriptors.size() < most_descriptors)
      wait_.descriptors.push_back({static_cast<int>(descriptor), to_write});
  }

  Duration duration_at(std::uint64_t address, Duration unit = std::chrono::nanoseconds(1)) {
    constexpr std::uint64_t a_century = std::uint64_t{100} * 366 * 24 * 3600;
    return std::chrono::seconds(std::min(memory_.word(address), a_century)) +
           unit * static_cast<std::int64_t>(memory_.word(address + 8) % 1'000'000'000);
  }

  void time_out_after(std::uint64_t address, Duration unit = std::chrono::nanoseconds(1)) {
    has_timeout_ = address != 0;
    if (has_timeout_) wait_.until = began_ + duration_at(address, unit);
  }

  void time_out_at(std::uint64_t address, bool by_wall_clock) {
    has_timeout_ = address != 0;
    const Duration offset = std::chrono::system_clock::now().time_since_epoch() - Clock::now().time_since_epoch();
    if (has_timeout_) wait_.until = Time{duration_at(address) - (by_wall_clock ? offset : Duration{})};
  }

  void time_out_in_milliseconds(std::uint64_t argument) {
    has_timeout_ = static_cast<int>(argument) >= 0;
    if (has_timeout_) wait_.until = began_ + std::chrono::milliseconds(static_cast<int>(argument));
  }

  // glibc's mutex is its futex word, a count, its owner's id and its number of users. A stream's lock has its owner's
  // pthread_t where the mutex has those two. Both wait while the word is 2.
  void read_futex() {
    constexpr std::int32_t largest_tid = 4 << 20;
    const std::uint64_t word = argument_[0];
    const int operation = static_cast<int>(argument_[1]) & FUTEX_CMD_MASK;
    const auto expected = static_cast<std::uint32_t>(argument_[2]);
    wait_ = {.kind = WaitKind::futex, .object = Address{word}};
    if (operation == FUTEX_WAIT) {
      time_out_after(argument_[3]);
    } else {
      time_out_at(argument_[3], (argument_[1] & FUTEX_CLOCK_REALTIME) != 0 || operation == FUTEX_LOCK_PI);
    }
    for (const tg_task_found& sibling : siblings_) {
      const bool joins = sibling.task.join_word == word;
      if (!joins && (expected != 2 || sibling.task.thread_pointer != memory_.word(word + 8))) continue;
      wait_.kind = joins ? WaitKind::join : WaitKind::mutex;
      wait_.owner_pointer = Address{sibling.task.thread_pointer};
      return;
    }
    const std::int32_t owner = memory_.integer(word + 8);
    const std::int32_t users = memory_.integer(word + 12);
    const bool names_owner =
        expected == 2 || operation == FUTEX_LOCK_PI || expected == (static_cast<std::uint32_t>(owner) | FUTEX_WAITERS);
    if (names_owner && owner > 0 && owner <= largest_tid && users > 0 && users <= largest_tid &&
        static_cast<std::uint32_t>(memory_.integer(word + 16)) < 1024) {
      wait_.kind = WaitKind::mutex;
      wait_.owner = Tid{owner};
    } else if (expected == 2 || expected == 3) {
      // If this is a read-write lock, which only the stack can show, its writer's id is 24 bytes from its start.
      wait_.owner = Tid{std::clamp(memory_.integer(word % 8 == 0 ? word + 16 : word + 12), 0, largest_tid)};
    }
  }

  void read_poll(bool has_timespec) {
    wait_.kind = WaitKind::sleep;
    for (std::uint64_t i = 0; i < std::min(argument_[1], most_descriptors); i++) {
      const std::uint64_t entry = memory_.word(argument_[0] + i * sizeof(pollfd));
      await(entry, (entry >> 32 & (POLLIN | POLLOUT)) == POLLOUT);
    }
    has_timespec ? time_out_after(argument_[2]) : time_out_in_milliseconds(argument_[2]);
  }

  void read_select(bool has_timeval) {
    wait_.kind = WaitKind::sleep;
    for (std::uint64_t fd = 0; fd < std::min<std::uint64_t>(static_cast<std::uint32_t>(argument_[0]), most_descriptors);
         fd++) {
      for (const bool to_write : {false, true}) {
        const std::uint64_t set = argument_[to_write ? 2 : 1];
        if (set != 0 && (memory_.word(set + fd / 64 * 8) >> fd % 64 & 1) != 0) await(fd, to_write);
      }
    }
    time_out_after(argument_[4], std::chrono::nanoseconds(has_timeval ? 1000 : 1));
  }

  void read_epoll(bool has_timespec) {
    wait_.kind = WaitKind::descriptors;
    const std::string watched =
        read_file(task_file(task_, fmt::format("fdinfo/{}", static_cast<int>(argument_[0])))).value_or("");
    for (const std::string_view line : split(watched, '\n')) {
      std::istringstream fields{std::string(line)};
      std::string label;
      int descriptor = 0;
      std::uint32_t events = 0;
      if (line.starts_with("tfd:") && fields >> label >> descriptor >> label >> std::hex >> events)
        await(descriptor, (events & (EPOLLIN | EPOLLOUT)) == EPOLLOUT);
    }
    has_timespec ? time_out_after(argument_[3]) : time_out_in_milliseconds(argument_[3]);
  }

  void read_child(std::string_view name) {
    constexpr std::uint64_t by_pidfd = 3;
    if (name == "waitid" && argument_[0] == by_pidfd) return await(argument_[1], false);
    wait_.kind = WaitKind::child;
    if (name == "wait4") wait_.child = Pid{std::max(static_cast<int>(argument_[0]), 0)};
    if (name == "waitid" && argument_[0] == P_PID) wait_.child = Pid{static_cast<int>(argument_[1])};
  }

  void read_path(std::uint64_t address) {
    wait_.kind = WaitKind::path;
    wait_.path = valid_utf8(memory_.text(address, 1024));
  }

  // A sleep that a signal has interrupted goes on under another name, with its arguments no longer to be trusted.
  void read_sleep(std::string_view name) {
    wait_.kind = WaitKind::sleep;
    has_timeout_ = true;
    if (name == "nanosleep") time_out_after(argument_[0]);
    if (name != "clock_nanosleep") return;
    (argument_[1] & TIMER_ABSTIME) != 0 ? time_out_at(argument_[2], argument_[0] == CLOCK_REALTIME)
                                        : time_out_after(argument_[2]);
  }

  const tg_task& task_;
  const std::vector<tg_task_found>& siblings_;
  const Time began_;
  ProcessMemory& memory_;
  const std::array<std::uint64_t, 6> argument_;
  Wait wait_;
  bool has_timeout_ = false;
};

}  // namespace

BlockedCall read_blocked_call(const tg_task_found& thread, const std::vector<tg_task_found>& siblings, Time began,
                              ProcessMemory& memory) {
  const auto call = arch::current_syscall(thread.registers);
  return call ? CallReader(thread, siblings, began, memory).read(call->name) : BlockedCall();
}

}  // namespace tracegpu
