// What this kernel and these privileges allow. Everything is probed: versions say little on a hardened host.
#pragma once

#include <bitset>
#include <string>
#include <vector>

#include "timeline/events.h"

namespace tracegpu {

enum class Feature {
  fentry,
  mmap_lock,
  exit_memory,
  find_vma,
  mapping_records,
  socket_tracepoints,
  socket_fexit,
  uprobe_multi,   // it is only allowed here, and is tried as the programs are loaded
  return_probes,  // those where a CUDA or an NCCL call ends
  direct_reads,
  map_allocator,
  pidfd_getfd,
  call_fexit,
  count,
};

// The names that `--without` takes.
std::vector<std::string> feature_names();

class Features {
 public:
  // Whether this process may load BPF programs. The second throws if not.
  static bool has_privileges();
  static void require_privileges();
  // Throws if nothing can be traced at all. Those named in `without` count as absent.
  static Features probe(const std::vector<std::string>& without);

  bool has(Feature feature) const { return present_[static_cast<std::size_t>(feature)]; }
  void set(Feature feature, bool present) { present_[static_cast<std::size_t>(feature)] = present; }

  enum class DescriptorRoute { socket_tracepoints, fexit, syscall_exits };
  DescriptorRoute descriptor_route() const;
  bool sees_calls_through_fexit() const { return has(Feature::fentry) && has(Feature::call_fexit); }
  bool sees_unmappings() const { return has(Feature::fentry) || has(Feature::mmap_lock); }

  struct Capability {
    std::string name;
    std::string route;    // how it is done; empty if it cannot be
    std::string lacking;  // what the reports lose then, and what would give it
  };
  std::vector<Capability> capabilities() const;
  std::vector<MissingFeature> missing() const;

 private:
  std::bitset<static_cast<std::size_t>(Feature::count)> present_;
};

}  // namespace tracegpu
