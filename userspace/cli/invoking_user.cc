#include "cli/invoking_user.h"

#include <fmt/core.h>
#include <grp.h>
#include <pwd.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <map>

#include "base/handles.h"
#include "base/text.h"

namespace tracegpu {
namespace {

using Variables = std::map<std::string, std::string, std::less<>>;

std::optional<unsigned> id_in(const char* variable) {
  const char* value = getenv(variable);
  const std::string_view text = value != nullptr ? value : "";
  unsigned id = 0;
  const auto parsed = std::from_chars(text.begin(), text.end(), id);
  return parsed.ec == std::errc{} && parsed.ptr == text.end() ? std::optional(id) : std::nullopt;
}

void add(Variables& variables, std::string_view entry) {
  const std::size_t equals = entry.find('=');
  if (equals != std::string_view::npos) variables.emplace(entry.substr(0, equals), entry.substr(equals + 1));
}

std::string of_parent(std::string_view file) {
  return read_file(fmt::format("/proc/{}/{}", getppid(), file)).value_or("");
}

}  // namespace

User invoking_user() {
  const auto uid = id_in("SUDO_UID");
  const auto gid = id_in("SUDO_GID");
  if (geteuid() != 0 || !uid || !gid) return {.uid = getuid(), .gid = getgid()};
  User user{.uid = *uid, .gid = *gid, .groups = {*gid}, .through_sudo = true};
  const passwd* entry = getpwuid(*uid);
  if (entry == nullptr) return user;
  user.name = entry->pw_name;
  user.home = entry->pw_dir;
  int count = 1;
  while (getgrouplist(user.name.c_str(), user.gid, user.groups.data(), &count) < 0) user.groups.resize(count);
  user.groups.resize(count);
  return user;
}

std::vector<std::string> job_environment(const User& user) {
  std::vector<std::string> entries;
  for (char** entry = environ; *entry != nullptr; entry++) entries.emplace_back(*entry);
  if (!user.through_sudo) return entries;

  Variables own;
  for (const std::string& entry : entries) add(own, entry);
  Variables variables;
  if (of_parent("comm") == "sudo\n") {
    // What was set on sudo's command line wins: sudo NAME=VALUE, or sudo env NAME=VALUE.
    const std::string command_line = of_parent("cmdline");
    for (const std::string_view word : split(command_line, '\0')) {
      if (std::ranges::count(entries, word) > 0) add(variables, word);
    }
    const std::string callers = of_parent("environ");
    for (const std::string_view entry : split(callers, '\0')) add(variables, entry);
  }
  if (!variables.contains("PATH")) {
    variables = own;
    if (!user.name.empty()) variables["USER"] = variables["LOGNAME"] = user.name;
    if (!user.home.empty()) variables["HOME"] = user.home;
  }
  entries.clear();
  for (const auto& [name, value] : variables) entries.push_back(fmt::format("{}={}", name, value));
  return entries;
}

}  // namespace tracegpu
