// Passed descriptors that the kernel dropped because their receiver was at its limit. The process runs on.
#pragma once

#include <set>

#include "incidents/kinds/kind.h"

namespace tracegpu {

struct DescriptorsLost {
  static constexpr std::string_view name = "fd-loss";

  const DescriptorLoss* loss = nullptr;

  // A process has one such incident, however often it loses descriptors.
  class Trigger {
   public:
    bool is_set_off_by(const Event& event);

   private:
    std::set<Pid> losing_;
  };

  static void find(const Timeline& timeline, const Process& process, std::vector<Incident>& found);
  static bool may_be_in(const Process& process) { return process.descriptor_loss.has_value(); }
  static bool is_complete(const Incident& /*incident*/) { return true; }
  static std::string title() { return "Descriptors lost"; }
  static std::string how_it_failed() { return "lost descriptors"; }
  std::vector<ThreadView> threads(const Timeline& timeline, const Incident& incident) const;
  static std::vector<std::string> signature_parts() { return {}; }
  std::vector<const Snapshot*> telling_snapshots(const Incident& incident) const;
};

}  // namespace tracegpu
