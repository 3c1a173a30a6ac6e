#include "capture/program.h"

#include "base/text.h"
#include "capture/placing.h"
#include "capture/secrets/mask.h"

namespace tracegpu {
namespace {

constexpr std::size_t max_argument_bytes = 4096;

}  // namespace

Program describe_program(std::string_view path, std::string_view arguments, std::string_view environment,
                         std::uint32_t uid) {
  Program program{.path = valid_utf8(path), .uid = uid};
  const bool is_cut = arguments.size() >= max_argument_bytes;
  if (is_cut) arguments = without_cut_word(arguments.substr(0, max_argument_bytes));
  for (const std::string& argument : with_secrets_masked(split(arguments, '\0')))
    program.arguments.push_back(valid_utf8(argument));
  if (is_cut) program.arguments.emplace_back("...");

  const auto entries = split(environment, '\0');
  read_placing(program, entries);
  program.cuda_launches_block = variable(entries, {"CUDA_LAUNCH_BLOCKING="}) == "1";
  return program;
}

}  // namespace tracegpu
