// The GPU core dumps that `report` is given beside its recordings.
#pragma once

#include "timeline/timeline.h"

namespace tracegpu {

// Whether the file is one, or is named as the driver names them.
bool names_gpu_dump(const std::string& path);

class GivenDumps {
 public:
  // Reads each in the sandbox. Throws if one shows no fault.
  explicit GivenDumps(const std::vector<std::string>& paths);

  // The events that give a whole recording the dumps of its processes.
  std::vector<Event> take_for(const Timeline& timeline, bool among_others);
  // Throws if a dump belongs to none of the recordings.
  void require_all_taken() const;

 private:
  std::vector<std::pair<std::string, StackUnwound>> waiting_;
};

}  // namespace tracegpu
