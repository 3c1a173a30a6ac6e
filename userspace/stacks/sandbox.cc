#include "stacks/sandbox.h"

#include <poll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <set>
#include <span>

#include "base/bytes.h"
#include "base/child_process.h"
#include "base/confinement.h"
#include "base/own_program.h"
#include "base/text.h"
#include "recording/codec.h"
#include "stacks/request.h"
#include "stacks/unwind/unwinder.h"

namespace tracegpu {
namespace {

using namespace std::chrono_literals;
using Stacks = std::span<const StackRef>;

constexpr Duration time_limit = 120s;
// A child that neither computes nor writes for this long waits on a hung mount, or on a FIFO.
constexpr int idle_seconds_limit = 5;
constexpr int most_children = 5;
constexpr std::uint64_t memory_limit = std::uint64_t{8} << 30;
constexpr std::size_t output_limit = std::size_t{1} << 30;

// A request is in a file in memory. It starts with this, where the child notes the number of the file that it is at.
using Bookmark = std::uint64_t;
constexpr Bookmark no_file = ~Bookmark{};

Confinement confinement_for(const UnwindRequest& request) {
  const User& user = request.user;
  if (request.reader) return {.memory = memory_limit, .opens_files = true, .reader = request.reader.get()};
  if (user.uid == 0) return {.memory = memory_limit, .opens_files = true};
  // As the user, it can read the debug files that lie beside their programs.
  return {user.uid, user.gid, user.groups, memory_limit, true};
}

// All the children of one call share it.
struct Deadline {
  Time time;
  const MustStop& must_stop;
  Duration stalled{};

  bool has_passed() const { return Clock::now() > time || (must_stop && must_stop(stalled)); }
};

struct Attempt {
  std::string output;
  bool ended = false;
  Bookmark last_file = no_file;  // the child's word, which may be anything
};

Attempt watch(const ChildProcess& child, int output, Deadline& deadline) {
  Attempt attempt;
  std::array<char, 1 << 16> block;
  pollfd readable{output, POLLIN, 0};
  Duration cpu_time{};
  int idle_seconds = 0;
  while (!attempt.ended && idle_seconds < idle_seconds_limit && attempt.output.size() < output_limit &&
         !deadline.has_passed()) {
    if (poll(&readable, 1, 1000) > 0) {
      const ssize_t size = read(output, block.data(), block.size());
      attempt.ended = size <= 0;
      if (size > 0) attempt.output.append(block.data(), size);
    } else {
      const Duration before = std::exchange(cpu_time, child.cpu_time());
      idle_seconds = cpu_time == before ? idle_seconds + 1 : 0;
      if (cpu_time - before < 10ms) deadline.stalled += 1s;
    }
  }
  return attempt;
}

Attempt run_child(const UnwindRequest& request, Deadline& deadline) {
  Pipe pipe = make_pipe();
  const Fd input(memfd_create("stacks", MFD_CLOEXEC));
  if (!write_all(input.get(), as_bytes(&no_file, sizeof(no_file))) || !write_all(input.get(), pack(request))) return {};
  std::set<int> kept{pipe.write.get(), input.get()};
  for (const auto& held : request.holds) {
    if (held) kept.insert(held->get());
  }
  if (request.reader && request.reader->user_namespace) kept.insert(request.reader->user_namespace->get());
  const std::vector<std::string> words{std::string(unwinder_command), std::to_string(input.get()),
                                       std::to_string(pipe.write.get())};
  ChildProcess child(kept, [&] { exec_own_program(words, kept); });
  pipe.write.reset();
  Attempt attempt = watch(child, pipe.read.get(), deadline);
  if (!attempt.ended) child.abandon();
  if (pread(input.get(), &attempt.last_file, sizeof(Bookmark), 0) != sizeof(Bookmark)) attempt.last_file = no_file;
  return attempt;
}

void take_stacks(std::string_view output, Stacks stacks, std::vector<StackUnwound>& unwound) {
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
}

std::vector<StackUnwound> unwind_as_one_user(const std::vector<StackRef>& stacks, const User& user,
                                             Deadline& deadline) {
  UnwindRequest request = request_for(stacks, user);
  std::vector<StackUnwound> unwound;
  std::set<std::uint64_t> suspect_devices;
  for (int child = 0; child < most_children && unwound.size() < stacks.size() && !deadline.has_passed(); child++) {
    request.stacks.assign(stacks.begin() + std::ssize(unwound), stacks.end());
    const Attempt attempt = run_child(request, deadline);
    take_stacks(attempt.output, stacks, unwound);
    if (attempt.last_file >= request.files.size()) break;
    request.avoided[attempt.last_file] =
        attempt.ended ? "the unwinder died while it read this file" : "it, or its debug file, did not answer";
    // One hang may be a file's own. A second on the same filesystem is taken to be the filesystem's.
    const std::uint64_t device = request.files[attempt.last_file]->device;
    if (attempt.ended || suspect_devices.insert(device).second) continue;
    for (std::size_t i = 0; i < request.files.size(); i++) {
      if (request.files[i]->device == device && request.avoided[i].empty())
        request.avoided[i] = "its filesystem did not answer";
    }
  }
  while (unwound.size() < stacks.size()) {
    const StackRef& stack = stacks[unwound.size()];
    unwound.push_back({stack.id, innermost_frame_only(*stack.raw, "the unwinder died or ran out of time")});
  }
  return unwound;
}

}  // namespace

void run_unwinder(const std::vector<std::string>& arguments) {
  prctl(PR_SET_NAME, "trace-gpu");
  const int input = std::stoi(arguments.at(0)), output = std::stoi(arguments.at(1));
  void* const page = mmap(nullptr, sizeof(Bookmark), PROT_WRITE, MAP_SHARED, input, 0);
  if (page == MAP_FAILED || lseek(input, sizeof(Bookmark), SEEK_SET) < 0) _exit(1);
  const UnwindRequest request = unpack(read_to_end(input).value_or(""));
  close(input);

  Precautions precautions;
  std::map<const CodeFile*, Bookmark> numbers;
  for (std::size_t i = 0; i < request.files.size(); i++) {
    numbers[request.files[i].get()] = i;
    if (!request.avoided[i].empty()) precautions.avoided[request.files[i].get()] = request.avoided[i];
  }
  precautions.before_using = [&](const CodeFile& file) { *static_cast<volatile Bookmark*>(page) = numbers[&file]; };
  Unwinder unwinder(std::move(precautions));
  for (const auto& file : request.files) unwinder.reach(*file);
  if (!confine(confinement_for(request))) _exit(1);
  for (const StackRef& stack : request.stacks) {
    if (!write_all(output, encode(Event{.what = StackUnwound{stack.id, unwinder.unwind(*stack.raw)}}))) _exit(1);
  }
  // The exit closes the job's files, which may hang too.
  close(output);
  _exit(0);
}

std::vector<StackUnwound> unwind_in_sandbox(const std::vector<StackRef>& stacks, const User& user,
                                            const MustStop& must_stop) {
  // Each container with an image of its own needs an unwinder of its own.
  std::map<const CodeMap*, std::pair<uid_t, ino_t>> readers;
  std::map<std::pair<uid_t, ino_t>, std::vector<StackRef>> by_reader;
  for (const StackRef& stack : stacks) {
    const auto [entry, added] = readers.try_emplace(stack.raw->code.get());
    if (const auto reader = added ? request_for({&stack, 1}, user).reader : nullptr) {
      struct stat space {};
      if (reader->user_namespace) fstat(reader->user_namespace->get(), &space);
      entry->second = {reader->uid, space.st_ino};
    }
    by_reader[entry->second].push_back(stack);
  }
  std::vector<StackUnwound> unwound;
  Deadline deadline{{}, must_stop};
  for (const auto& [reader, theirs] : by_reader) {
    deadline.time = Clock::now() + time_limit;
    std::ranges::move(unwind_as_one_user(theirs, user, deadline), std::back_inserter(unwound));
  }
  return unwound;
}

}  // namespace tracegpu
