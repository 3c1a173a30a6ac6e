// Sets of uprobes, through uprobe_multi or else through one perf event each.
#pragma once

#include <future>
#include <vector>

#include "base/handles.h"
#include "base/ids.h"

namespace tracegpu {

// BPF_TRACE_UPROBE_MULTI, which is newer than our headers.
inline constexpr int uprobe_multi_attach_type = 48;

// False too where its pid filter misses every thread but the first, as it did until Linux 6.10.
bool has_uprobe_multi();

// The key by which a program finds what it is to know of a probed instruction.
std::uint64_t site_key(std::uint16_t serial, std::uint64_t offset);

struct UprobeSet {
  int program = -1;
  int file = -1;
  std::uint16_t serial = 0;
  std::vector<std::uint64_t> offsets;
  Pid pid{};  // 0 for all
};

class UprobeLinker {
 public:
  // Removes its probes as it goes. The linker must outlive it.
  using Links = std::shared_ptr<const void>;

  explicit UprobeLinker(bool multi) : multi_(multi) {}

  // Throws an Error.
  Links attach(const UprobeSet& set);
  bool is_multi() const { return multi_; }

 private:
  // Closing a link waits for every CPU, some 0.1 s each, so the caller is not kept waiting. The destructor waits for
  // uprobe_multi's few. The hundreds of perf events are left to a process of their own, which may outlive us.
  void detach(std::vector<Fd> links);

  const bool multi_;
  std::vector<std::future<void>> closing_;
};

}  // namespace tracegpu
