// What each Xid means, and the immediate action that NVIDIA's Xid catalog recommends for it. The catalog is at
// https://docs.nvidia.com/deploy/xid-errors/analyzing-xid-catalog.html, and the actions are from the copy of October
// 2025 that https://github.com/leptonai/gpud generates from it. The catalog goes on to decode the registers in an
// NVLink line, and we do not.
#pragma once

#include <string_view>

#include "timeline/cuda/xid.h"

namespace tracegpu {

// Whose fault an Xid usually is. Most can have more than one cause.
enum class XidBlame { unknown, application, driver, hardware, consequence };

enum class XidAction {
  unknown,  // the catalog gives none
  ignore,
  follow_other,  // it only accompanies another Xid
  restart_job,   // the fault was confined to one process's work
  reset_gpu,
  drain_and_reset,
  reset_fabric,
  reboot_node,
  restart_vm,
  check_links,
  check_power,
  update_software,
  contact_support,
};

struct XidMeaning {
  std::string_view text;
  XidBlame blame = XidBlame::unknown;
  XidAction action = XidAction::unknown;
};

// For some codes the action depends on the line's text.
XidMeaning meaning_of(const GpuXid& xid);

// "reset-gpu".
std::string_view xid_action_name(XidAction action);
// "reset the GPU", to follow "NVIDIA's advice is to".
std::string_view xid_action_words(XidAction action);

// Whether the action is on the GPU or the node, which means that the fault can end any process that uses that GPU.
inline bool is_gpu_wide(XidAction action) { return action > XidAction::restart_job; }

}  // namespace tracegpu
