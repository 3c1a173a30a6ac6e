#include "timeline/stack.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/text.h"

namespace tracegpu {
namespace {

bool is_runtime(const Frame& frame) {
  const auto starts_with_any = [](std::string_view text, std::initializer_list<std::string_view> prefixes) {
    return std::ranges::any_of(prefixes, [&](std::string_view prefix) { return text.starts_with(prefix); });
  };
  return starts_with_any(frame.module,
                         {"libc.so", "libc-2.", "libpthread", "libdl", "ld-", "libstdc++", "libc++", "[vdso]"}) ||
         starts_with_any(frame.function, {"std::", "__gnu_cxx::"}) ||
         frame.file.find("/include/c++/") != std::string::npos;
}

}  // namespace

const Frame* call_site(const Stack& stack) {
  if (stack.frames.empty()) return nullptr;
  const auto own = std::ranges::find_if_not(stack.frames, is_runtime);
  return own != stack.frames.end() ? &*own : &stack.frames.back();
}

Repetition repetition_at(const std::vector<Frame>& frames, std::size_t start) {
  constexpr std::size_t longest = 64;
  const auto same = [](const Frame& a, const Frame& b) {
    return a.address == b.address && a.line == b.line && a.function == b.function;
  };
  for (std::size_t length = 1; length <= longest && start + 3 * length <= frames.size(); length++) {
    std::size_t end = start + length;
    while (end < frames.size() && same(frames[end], frames[end - length])) end++;
    if (end - start >= 3 * length) return {length, (end - start) / length};
  }
  return {};
}

std::string place_of(const Frame& frame) {
  if (!frame.file.empty() && frame.line > 0) return fmt::format("{}:{}", base_name(frame.file), frame.line);
  if (frame.module.empty()) return hex(frame.address);
  return frame.function.empty() && frame.offset ? fmt::format("{}+{}", frame.module, hex(*frame.offset)) : frame.module;
}

std::string short_name(const Frame& frame) {
  constexpr std::size_t fits = 56;
  const std::string& name = frame.function;
  if (name.size() <= fits) return name;
  std::string shortened;
  int depth = 0;
  for (std::size_t at = 0; at < name.size(); at++) {
    const std::string_view before = std::string_view(name).substr(0, at);
    const bool in_operator = before.ends_with("operator") || before.ends_with("operator<") ||
                             before.ends_with("operator>") || before.ends_with("operator-");
    if (name[at] == '>' && !in_operator && depth > 0) depth--;
    if (depth == 0) shortened += name[at];
    if (name[at] == '<' && !in_operator && depth++ == 0) shortened += "...";
  }
  return shortened;
}

std::string describe(const Frame& frame) {
  return frame.function.empty() ? place_of(frame) : fmt::format("{} ({})", short_name(frame), place_of(frame));
}

}  // namespace tracegpu
