// Turns the records of bpf/calls.h into events.
#pragma once

#include <map>

#include "bpf/records.h"
#include "timeline/outside.h"
#include "timeline/raw_stack.h"

namespace tracegpu {

class CallDecoder {
 public:
  // None for the first half of a rename. `memory` has the call's Python frames, if any were copied.
  std::optional<OutsideCall> decode(const tg_call& record, const RawStack& memory);

 private:
  struct MountTable {
    Time read;
    std::vector<Mount> mounts;
  };
  std::optional<Mount> look_up_mount(const tg_call& record, std::string_view path);

  std::map<std::uint32_t, std::string> new_paths_;  // of the renames that are half decoded, by tid
  std::map<std::uint32_t, MountTable> mounts_;      // by mount namespace
};

}  // namespace tracegpu
