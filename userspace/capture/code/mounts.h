// How to have a file open without being in the way of an unmount.
#pragma once

#include <string>

#include "base/handles.h"

namespace tracegpu {

// Whether this is the device of our root or of the host's, which nobody unmounts.
bool is_root_filesystem(std::uint64_t device);

// An O_PATH descriptor makes its mount busy. This gives one of the same file on a private copy of that mount, which
// keeps only the filesystem alive, as a container's copy does. `mount_namespace` is the path of the one that has the
// mount. It gives `place` itself if that is on the namespace's root, or if we lack CAP_SYS_ADMIN or CAP_SYS_CHROOT.
// Only a process with one thread may call it.
Fd off_its_mount(Fd place, const std::string& mount_namespace);

}  // namespace tracegpu
