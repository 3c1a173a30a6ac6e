#include "cli/collect.h"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>
#include <optional>

#include "base/acting_as.h"
#include "base/error.h"
#include "base/private_file.h"
#include "base/text.h"
#include "cli/list.h"
#include "examine/console.h"

namespace tracegpu {
namespace {

std::string name_of_copy(const Occurrence& occurrence) {
  std::string host = occurrence.host;
  std::ranges::replace_if(
      host, [](unsigned char c) { return std::isalnum(c) == 0 && c != '-' && c != '_'; }, '_');
  return fmt::format("{}-{}", host, base_name(occurrence.file));
}

void make_folder(const std::string& folder, const User& user) {
  std::optional<ActingAs> as_user;
  if (user.through_sudo) as_user.emplace(user.uid, user.gid, user.groups);
  std::error_code failure;
  std::filesystem::create_directories(folder, failure);
  if (failure) throw Error(ExitStatus::failed, fmt::format("cannot make {}: {}", folder, reason(failure.value())));
}

}  // namespace

int run_collect(const Query& query, const std::string& folder) {
  const User user = invoking_user();
  const std::vector<Occurrence> recorded = recorded_occurrences(query);
  make_folder(folder, user);
  if (recorded.empty()) return 0;
  for (const Occurrence& occurrence : recorded) {
    const auto bytes = read_file(occurrence.file);
    if (!bytes) throw Error(ExitStatus::failed, fmt::format("cannot read {}: {}", occurrence.file, reason()));
    const std::string path = std::filesystem::path(folder) / name_of_copy(occurrence);
    PrivateFile copy = PrivateFile::replacing(path, user);
    if (!copy.append(*bytes)) throw Error(ExitStatus::failed, fmt::format("cannot write {}: {}", path, reason()));
    copy.commit();
    print(printable(copy.path()) + "\n");
  }
  say(fmt::format("copied {}; once every host's are there: trace-gpu report {}", count_of(recorded.size(), "recording"),
                  folder));
  return 0;
}

}  // namespace tracegpu
