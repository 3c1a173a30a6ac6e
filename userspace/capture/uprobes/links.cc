#include "capture/uprobes/links.h"

#include <bpf/bpf.h>
#include <fcntl.h>
#include <fmt/core.h>
#include <linux/perf_event.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "base/error.h"
#include "bpf/probe_sites.h"

namespace tracegpu {
namespace {

// The uprobe_multi arm of bpf_attr's link_create.
struct MultiLink {
  std::uint32_t program = 0;
  std::uint32_t target = 0;
  std::uint32_t attach_type = uprobe_multi_attach_type;
  std::uint32_t link_flags = 0;
  const char* path = nullptr;
  const std::uint64_t* offsets = nullptr;
  const std::uint64_t* semaphores = nullptr;
  const std::uint64_t* cookies = nullptr;
  std::uint32_t count = 0;
  std::uint32_t flags = 0;
  std::int32_t pid = 0;
  std::uint32_t padding = 0;
};

Fd create(const MultiLink& link) {
  return Fd(static_cast<int>(syscall(SYS_bpf, BPF_LINK_CREATE, &link, sizeof(link))));
}

[[noreturn]] void refused() { throw Error(ExitStatus::cannot_trace, "the kernel refused a uprobe: " + reason()); }

std::string path_for(const UprobeSet& set) {
  std::string path = TG_PROBE_PATH;
  for (int bit = 0; bit < TG_SERIAL_BITS; bit++) path += (set.serial >> bit & 1) != 0 ? "/." : "//";
  return fmt::format("{}/{}", path, set.file);
}

void attach_perf_events(const UprobeSet& set, const std::string& path, std::vector<Fd>& links) {
  const auto type = read_file("/sys/bus/event_source/devices/uprobe/type");
  if (!type) throw Error(ExitStatus::cannot_trace, "this kernel has no uprobes: it needs CONFIG_UPROBE_EVENTS=y");
  perf_event_attr event{};
  event.size = sizeof(event);
  event.type = std::strtoul(type->c_str(), nullptr, 10);
  event.uprobe_path = reinterpret_cast<std::uintptr_t>(path.c_str());
  const bool all = set.pid == Pid{};
  for (const std::uint64_t offset : set.offsets) {
    event.probe_offset = offset;
    Fd link(static_cast<int>(
        syscall(SYS_perf_event_open, &event, all ? -1 : number(set.pid), all ? 0 : -1, -1, PERF_FLAG_FD_CLOEXEC)));
    if (!link || ioctl(link.get(), PERF_EVENT_IOC_SET_BPF, set.program) != 0) refused();
    links.push_back(std::move(link));
  }
}

// The last holder of a descriptor is the one that waits.
void close_elsewhere(std::vector<Fd> links) {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) return;
  const Pipe ours_are_closed{Fd(ends[0]), Fd(ends[1])};
  std::vector<int> kept{ours_are_closed.read.get()};
  for (const Fd& link : links) kept.push_back(link.get());
  std::ranges::sort(kept);
  const pid_t child = fork();
  if (child == 0) {
    if (fork() != 0) _exit(0);
    unsigned next = 0;
    for (const int fd : kept) {
      if (next < static_cast<unsigned>(fd)) syscall(SYS_close_range, next, fd - 1, 0);
      next = fd + 1;
    }
    syscall(SYS_close_range, next, ~0U, 0);
    char byte = 0;
    _exit(chdir("/") + static_cast<int>(read(ours_are_closed.read.get(), &byte, 1)));
  }
  if (child > 0) waitpid(child, nullptr, 0);
  links.clear();
}

}  // namespace

bool has_uprobe_multi() {
  const std::array<bpf_insn, 2> return_zero{{{.code = BPF_ALU64 | BPF_MOV | BPF_K}, {.code = BPF_JMP | BPF_EXIT}}};
  bpf_prog_load_opts options{};
  options.sz = sizeof(options);
  options.expected_attach_type = static_cast<bpf_attach_type>(uprobe_multi_attach_type);
  const Fd program(bpf_prog_load(BPF_PROG_TYPE_KPROBE, "probe", "GPL", return_zero.data(), 2, &options));
  const std::uint64_t offset = 0;
  MultiLink link{.program = static_cast<std::uint32_t>(program.get()), .path = "/", .offsets = &offset, .count = 1};
  // Only a kernel that has it gets as far as refusing a directory, and the one that fixed the filter checks the pid
  // first.
  if (!program || create(link) || errno != EBADF) return false;
  link.pid = -1;
  return !create(link) && errno == EINVAL;
}

std::uint64_t site_key(std::uint16_t serial, std::uint64_t offset) {
  return std::uint64_t{serial} << TG_SITE_OFFSET_BITS | offset;
}

UprobeLinker::Links UprobeLinker::attach(const UprobeSet& set) {
  if (set.offsets.empty()) return nullptr;
  const std::shared_ptr<std::vector<Fd>> links(new std::vector<Fd>, [this](std::vector<Fd>* gone) {
    detach(std::move(*gone));
    delete gone;
  });
  const std::string path = path_for(set);
  if (!multi_) {
    attach_perf_events(set, path, *links);
    return links;
  }
  std::vector<std::uint64_t> keys;
  keys.reserve(set.offsets.size());
  for (const std::uint64_t offset : set.offsets) keys.push_back(site_key(set.serial, offset));
  Fd link = create({.program = static_cast<std::uint32_t>(set.program),
                    .path = path.c_str(),
                    .offsets = set.offsets.data(),
                    .cookies = keys.data(),
                    .count = static_cast<std::uint32_t>(keys.size()),
                    .pid = number(set.pid)});
  if (!link) refused();
  links->push_back(std::move(link));
  return links;
}

void UprobeLinker::detach(std::vector<Fd> links) {
  if (links.empty()) return;
  if (!multi_) return close_elsewhere(std::move(links));
  std::erase_if(closing_, [](const auto& task) { return task.wait_for(Duration{}) == std::future_status::ready; });
  for (Fd& link : links) closing_.push_back(std::async([fd = link.release()] { close(fd); }));
}

}  // namespace tracegpu
