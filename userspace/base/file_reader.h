// Root cannot read every file. FUSE serves only the user who mounted it, or only that user's namespace, and NFS can
// take root for nobody. Such a file is read by a child that has become the user of the job that mapped it.
#pragma once

#include <sys/types.h>

#include <memory>
#include <vector>

#include "base/handles.h"

namespace tracegpu {

struct FileReader {
  uid_t uid = 0;
  gid_t gid = 0;
  std::vector<gid_t> groups;
  std::shared_ptr<Fd> user_namespace;  // null if it is our own
};

// The identity with which this thread opens files. Null if it has gone.
std::shared_ptr<const FileReader> file_reader_of(Tid tid);
bool is_in_other_user_namespace(Tid tid);
// Who answers for this process: whoever made its user namespace, or else its own user. None if it has gone.
std::optional<uid_t> accountable_user(Pid pid);

// For good. Only a process with one thread may call it.
bool become(const FileReader& reader);

}  // namespace tracegpu
