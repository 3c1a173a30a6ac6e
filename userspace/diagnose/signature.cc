#include <fmt/format.h>

#include "diagnose/signature.h"

#include <set>

namespace tracegpu {
namespace {

// A library without its version, which differs from host to host.
std::string name_of(const Frame& frame) {
  return frame.function.empty() ? frame.module.substr(0, frame.module.find(".so")) : frame.function;
}

std::vector<std::string> names_on(const Stack& stack) {
  const auto& frames = stack.frames;
  // Where a runaway recursion runs out of stack is luck. Which functions recur is not.
  for (std::size_t at = 0; at < frames.size() && at < 32 && !stack.cut.empty(); at++) {
    const Repetition repetition = repetition_at(frames, at);
    if (repetition.length * repetition.times < frames.size() / 2 || repetition.times < 8) continue;
    std::set<std::string> cycle;
    for (std::size_t i = 0; i < repetition.length; i++) cycle.insert(name_of(frames[at + i]));
    return {cycle.begin(), cycle.end()};
  }
  std::vector<std::string> names;
  for (const Frame& frame : frames) {
    // libc picks its routines by CPU, and what is inlined is known only with debug info.
    if (frame.kind == FrameKind::interpreter || frame.inlined || is_runtime(frame) || name_of(frame).empty()) continue;
    const bool wanted = frame.kind == FrameKind::python ? !is_framework(frame) : names.size() < 3;
    if (wanted && (names.empty() || names.back() != name_of(frame))) names.push_back(name_of(frame));
    if (wanted && frame.kind == FrameKind::python) break;
  }
  return names;
}

}  // namespace

std::string signature_of(const Case& it) {
  const Incident& incident = it.incident;
  std::vector<std::string> parts = incident.signature_parts();
  parts.emplace(parts.begin(), incident.kind_name());
  std::vector<std::string> names;
  // Where a process stands when it is killed is luck too.
  if (!it.ended_from_outside() && !it.threads.empty() && it.threads[0].stack != nullptr)
    names = names_on(*it.threads[0].stack);
  // So is where the host learns that a kernel has faulted.
  if (it.gpu_stack != nullptr && it.gpu_stack->gpu && !it.gpu_stack->gpu->kernel.empty())
    names = {it.gpu_stack->gpu->kernel};
  if (names.empty()) names.emplace_back(base_name(it.process.program.path));
  if (it.ended_from_outside())
    names.push_back(it.process.oom_kill ? "oom" : incident.sender() != nullptr ? incident.sender()->name : "");
  parts.insert(parts.end(), names.begin(), names.end());
  if (it.last_words && !it.last_words->stable_part().empty()) parts.push_back(it.last_words->stable_part());
  // This process only noticed what befell another rank or a machine, so its own stack says nothing of which failure it
  // is.
  if (!incident.findings.empty() && (incident.left_early || !incident.findings[0].host.empty()))
    parts = {incident.findings[0].id};

  std::uint64_t hash = 0xcbf29ce484222325;  // FNV-1a
  for (const char byte : fmt::format("{}", fmt::join(parts, "\n")))
    hash = (hash ^ static_cast<unsigned char>(byte)) * 0x100000001b3;
  return fmt::format("{:016x}", hash);
}

}  // namespace tracegpu
