// The words for calls to the outside world, and for mounts and ports.
#pragma once

#include "incidents/outside_calls.h"

namespace tracegpu {

// "ENOSPC".
std::string error_name(int error);
// "write to /out/a.pt failed with ENOSPC (No space left on device)".
std::string describe(const OutsideCall& failed);
// ", in save (train.py:31)", or nothing.
std::string at_line(const OutsideCall& call);
// "/out (nfs4 from files:/export)".
std::string describe(const Mount& mount);
// "rank 1", "rank 1's rm (pid 4340) on node7", or "it" for the incident's own process.
std::string name_of(const PlacedCall& placed, const Timeline& home, const Incident& incident);
// "port 1 of mlx5_0 is down, and link_downed rose by 1".
std::string describe(const FabricPort& port);

}  // namespace tracegpu
