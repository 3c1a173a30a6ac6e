// The user behind sudo, and the environment that they called it from.
#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

#include "base/confinement.h"

namespace tracegpu {

struct User {
  uid_t uid = 0;
  gid_t gid = 0;
  std::string name;
  std::string home;
  std::vector<gid_t> groups;
  bool through_sudo = false;
};

User invoking_user();

// sudo resets PATH and drops most variables, but its own process still holds them as it was given them. The job gets
// those, so a virtualenv, CUDA_VISIBLE_DEVICES and LD_LIBRARY_PATH apply as they would without sudo.
std::vector<std::string> job_environment(const User& user);

}  // namespace tracegpu
