#include "cli/sandboxed_unwinding.h"

#include <linux/capability.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <filesystem>
#include <set>

#include "base/error.h"
#include "base/text.h"
#include "recording/codec.h"
#include "stacks/unwinder.h"

namespace tracegpu {
namespace {

using namespace std::chrono_literals;

constexpr Duration time_limit = 120s;
constexpr rlim_t memory_limit = rlim_t{8} << 30;
constexpr std::size_t output_limit = std::size_t{1} << 30;
constexpr uid_t nobody = 65534;

void close_all_but(const std::set<int>& kept) {
  std::vector<int> open;
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd", ignored))
    open.push_back(std::stoi(entry.path().filename()));
  for (const int fd : open) {
    if (!kept.contains(fd)) close(fd);
  }
}

bool drop_privileges(const User& user) {
  const rlimit memory{memory_limit, memory_limit};
  const rlimit none{0, 0};
  setrlimit(RLIMIT_DATA, &memory);
  setrlimit(RLIMIT_CORE, &none);
  clearenv();  // with DEBUGINFOD_URLS, libdw would wait on the network
  // As the user, it can read the debug files that lie beside their programs.
  if (geteuid() == 0 && !(user.uid != 0 ? become(user.uid, user.gid, user.groups) : become(nobody, nobody, {})))
    return false;
  __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
  std::array<__user_cap_data_struct, 2> no_capabilities{};
  return syscall(SYS_capset, &header, no_capabilities.data()) == 0 && prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
         prctl(PR_SET_DUMPABLE, 0) == 0 && prctl(PR_SET_PDEATHSIG, SIGKILL) == 0;
}

[[noreturn]] void run_child(const std::vector<StackRef>& stacks, const User& user, int output) noexcept {
  std::set<const CodeMap*> maps;
  for (const StackRef& stack : stacks) {
    if (stack.raw->code) maps.insert(stack.raw->code.get());
  }
  std::set<int> kept{output};
  for (const CodeMap* map : maps) {
    for (const auto& [start, range] : *map) {
      if (const auto held = range.file ? range.file->descriptor.lock() : nullptr) kept.insert(held->get());
    }
  }
  close_all_but(kept);
  Unwinder unwinder;
  for (const CodeMap* map : maps) unwinder.reach_files(*map);
  if (!drop_privileges(user)) _exit(1);
  for (const StackRef& stack : stacks) {
    if (!write_all(output, encode(Event{.what = StackUnwound{stack.id, unwinder.unwind(*stack.raw)}}))) _exit(1);
  }
  _exit(0);
}

std::string read_until(int fd, Time deadline) {
  std::string output;
  std::array<char, 1 << 16> block;
  pollfd readable{fd, POLLIN, 0};
  while (output.size() < output_limit && Clock::now() < deadline) {
    if (poll(&readable, 1, 1000) <= 0) continue;
    const ssize_t size = read(fd, block.data(), block.size());
    if (size <= 0) break;
    output.append(block.data(), size);
  }
  return output;
}

std::string run_sandbox(const std::vector<StackRef>& stacks, const User& user) {
  Pipe pipe = make_pipe();
  const pid_t child = fork();
  if (child == 0) run_child(stacks, user, pipe.write.get());
  if (child < 0) return {};
  pipe.write.reset();
  std::string output = read_until(pipe.read.get(), Clock::now() + time_limit);
  kill(child, SIGKILL);
  waitpid(child, nullptr, 0);
  return output;
}

}  // namespace

std::vector<StackUnwound> unwind_in_sandbox(const std::vector<StackRef>& stacks, const User& user) {
  std::vector<StackUnwound> unwound;
  if (stacks.empty()) return unwound;
  const std::string output = run_sandbox(stacks, user);
  try {
    for (const std::string_view line : split(output, '\n')) {
      auto event = decode_event(line);
      auto* stack = event ? std::get_if<StackUnwound>(&event->what) : nullptr;
      if (stack == nullptr || unwound.size() == stacks.size() || stack->id != stacks[unwound.size()].id) break;
      unwound.push_back(std::move(*stack));
    }
  } catch (const MalformedLine&) {
    // The child ended in the middle of a line. The stacks before it stand.
  }
  while (unwound.size() < stacks.size()) {
    const StackRef& stack = stacks[unwound.size()];
    unwound.push_back({stack.id, innermost_frame_only(*stack.raw, "the unwinder died or ran out of time")});
  }
  return unwound;
}

}  // namespace tracegpu
