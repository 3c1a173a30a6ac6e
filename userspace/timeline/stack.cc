#include "timeline/stack.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/text.h"

namespace tracegpu {
namespace {

std::string without_bracketed(std::string_view name, char open, char close) {
  std::string shorter;
  int depth = 0;
  for (std::size_t at = 0; at < name.size(); at++) {
    const std::string_view before = name.substr(0, at);
    const bool in_operator = before.ends_with("operator") || before.ends_with("operator<") ||
                             before.ends_with("operator>") || before.ends_with("operator-") ||
                             before.ends_with("operator(");
    if (name[at] == close && !in_operator && depth > 0) depth--;
    if (depth == 0) shorter += name[at];
    if (name[at] == open && !in_operator && depth++ == 0) shorter += "...";
  }
  return shorter;
}

// The folder of the installed package that `python -m`, or the script that pip wrote for it, has started.
std::string_view launched_package(const Stack& stack) {
  bool is_launched = false;
  for (std::size_t depth = stack.frames.size(); depth-- > 0;) {
    const Frame& frame = stack.frames[depth];
    if (frame.kind != FrameKind::python) continue;
    const std::string_view file = frame.file;
    const bool is_script = !is_launched && file.substr(0, file.rfind('/')).ends_with("/bin") && !file.ends_with(".py");
    if (!frame.is(Role::module_runner) && !is_script) {
      constexpr std::string_view packages = "-packages/";
      const std::size_t start = file.rfind(packages);
      if (!is_launched || start == std::string_view::npos || frame.is(Role::tool)) break;
      const std::size_t end = file.find('/', start + packages.size());
      return end == std::string_view::npos ? file : file.substr(0, end + 1);
    }
    is_launched = true;
  }
  return {};
}

}  // namespace

Roles Frame::known_roles() const {
  if (roles) return *roles;
  Roles found = kind == FrameKind::python ? roles_of_python(function, file) : roles_of_native(function, module, file);
  if (kind == FrameKind::interpreter) found.set(Role::interpreter);
  const bool is_generated = file.starts_with('<') && file != "<stdin>" && !file.starts_with("<ipython") &&
                            (file != "<string>" || function.ends_with("__"));
  if (kind == FrameKind::python && is_generated) found.set(Role::installed);
  return found;
}

void classify(Stack& stack) {
  const Frame* inner = nullptr;
  for (Frame& frame : stack.frames) {
    frame.roles.reset();
    Roles& roles = frame.roles.emplace(frame.known_roles());
    if (frame.kind != FrameKind::python || frame.file.empty()) continue;
    // multiprocessing starts its children with `python -c`.
    if (frame.file == "<string>" && inner != nullptr && inner->is(Role::multiprocessing)) roles.set(Role::installed);
    inner = &frame;
  }
  const std::string_view package = launched_package(stack);
  for (Frame& frame : stack.frames) {
    if (!package.empty() && frame.roles && frame.file.starts_with(package)) frame.roles->set(Role::installed, false);
  }
}

const Frame* find_frame(std::span<const Frame> frames, Role role) {
  const auto found = std::ranges::find_if(frames, [&](const Frame& frame) { return frame.is(role); });
  return found != frames.end() ? &*found : nullptr;
}

const Frame* users_line(std::span<const Frame> frames) {
  const auto found = std::ranges::find_if(frames, is_users_python);
  return found != frames.end() ? &*found : nullptr;
}

const Frame* call_site(const Stack& stack) {
  const auto& frames = stack.frames;
  if (frames.empty()) return nullptr;
  const auto own = std::ranges::find_if(frames, [&](const Frame& f) {
    return !is_runtime(f) && !f.is(Role::interpreter) && !(f.kind == FrameKind::python && f.file.empty());
  });
  if (own == frames.end()) return &frames.back();
  if (own->kind != FrameKind::python) return &*own;
  if (const Frame* users = users_line({own, frames.end()})) return users;
  // Every thread is started from threading.py, so its caller says more.
  const auto caller = std::find_if(own, frames.end(), [](const Frame& f) {
    return f.line > 0 && f.kind == FrameKind::python && !f.is(Role::threading);
  });
  return caller != frames.end() ? &*caller : &*own;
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
  if (frame.kind == FrameKind::python) return frame.file.empty() ? "?" : std::string(base_name(frame.file));
  if (frame.module.empty()) return hex(frame.address);
  return frame.function.empty() && frame.offset ? fmt::format("{}+{}", frame.module, hex(*frame.offset)) : frame.module;
}

std::string short_name(const Frame& frame) {
  constexpr std::size_t fits = 56, longest = 100;
  if (frame.function.size() <= fits) return frame.function;
  std::string name = without_bracketed(frame.function, '<', '>');
  if (name.size() > longest) name = without_bracketed(name, '(', ')');
  if (name.size() <= longest) return name;
  // The end of a name says which function it is, and its start whose.
  const std::size_t end = name.find("::", name.size() - longest / 2);
  return shortened(name, longest / 2 - 3) + (end != std::string::npos ? name.substr(end) : "");
}

std::string describe(const Frame& frame) {
  return frame.function.empty() ? place_of(frame) : fmt::format("{} ({})", short_name(frame), place_of(frame));
}

}  // namespace tracegpu
