#include "examine/launch/likely_programs.h"

#include <algorithm>
#include <fstream>

#include "base/text.h"
#include "capture/program_search.h"

namespace tracegpu {
namespace {

std::string start_of(const std::filesystem::path& file) {
  std::error_code ignored;
  if (!is_regular_file(file, ignored)) return {};
  std::string text(8 << 10, '\0');
  text.resize(std::ifstream(file).read(text.data(), std::ssize(text)).gcount());
  return text;
}

}  // namespace

std::vector<std::string> likely_interpreters(const std::vector<std::string>& command,
                                             const std::vector<std::string>& environment) {
  constexpr std::size_t most = 2;
  const std::string_view search_path = value_of(environment, "PATH");
  std::string text;
  for (const std::string& word : command) text += word + ' ';
  if (const std::string program = start_of(find_program(command.at(0), search_path)); program.starts_with("#!"))
    text += program;
  for (const std::string& word : command) {
    if (word.ends_with(".sh")) text += ' ' + start_of(word);
  }
  std::ranges::replace_if(
      text, [](char each) { return std::string_view("\t\r\n!\"'`()=;&|").find(each) != std::string_view::npos; }, ' ');

  std::vector<std::string> found;
  for (const std::string_view word : split(text, ' ')) {
    const std::string_view name = base_name(word);
    // A name such as python3-config is a tool's.
    if (!name.starts_with("python") || name.find('-') != std::string_view::npos || found.size() >= most) continue;
    const std::string path = find_program(std::string(word), search_path);
    if (!path.empty() && std::ranges::count(found, path) == 0) found.push_back(path);
  }
  return found;
}

}  // namespace tracegpu
