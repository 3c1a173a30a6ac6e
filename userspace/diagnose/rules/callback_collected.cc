// Native code called a ctypes or cffi callback that seems to have been garbage collected.
#include "diagnose/circumstances.h"
#include "diagnose/rule_list.h"

namespace tracegpu::rules {
namespace {

// libffi keeps the stubs of callbacks in memory that is both writable and executable, or in a file that it maps twice.
bool jumped_into_a_stub(const Case& it) {
  const Mapping* code = it.process.memory.mapping_at(it.fault->snapshot.pc, it.incident.time);
  if (code == nullptr || code->range.size() > 16 * arch::page_size || code->path.find(".so") != std::string::npos)
    return false;
  const auto is_libffi = [](const auto& each) { return base_name(each.second.path).starts_with("libffi"); };
  return (code->protection == "rwxp" || code->path.find("libffi") != std::string::npos) &&
         std::ranges::any_of(it.process.memory.content().mappings, is_libffi);
}

// libffi reads a callback's signature from the object. With garbage there, it moves the stack pointer so far that its
// caller is lost. A call out of Python comes through ffi_call.
bool lost_its_way_in_libffi(const Case& it) {
  const auto end =
      std::ranges::find_if(it.frames, [](const Frame& frame) { return !frame.module.starts_with("libffi"); });
  return end != it.frames.begin() && (end == it.frames.end() || end->kind == FrameKind::python) &&
         std::none_of(it.frames.begin(), end,
                      [](const Frame& frame) { return frame.function.starts_with("ffi_call"); });
}

}  // namespace

Verdict callback_collected(const Case& it) {
  if (it.fault == nullptr || !it.process.interpreter || it.python.finalizing) return std::nullopt;
  const Frame* caller = caller_of_callback(it.frames);
  const bool in_libffi = lost_its_way_in_libffi(it);
  if (caller == nullptr && !in_libffi && !jumped_into_a_stub(it)) return std::nullopt;
  const std::string how =
      caller != nullptr ? fmt::format("{} had called it, and it faulted before any Python code ran.", describe(*caller))
      : in_libffi       ? "It faulted in libffi, but not during a call from Python into C."
                  : fmt::format("It faulted at {}, in the kind of memory where libffi keeps the stubs of callbacks.",
                                hex(it.fault->snapshot.pc));
  return Finding{
      .id = "callback-collected",
      .confidence = caller != nullptr || in_libffi ? Confidence::likely : Confidence::possible,
      .summary = "native code called a ctypes or cffi callback that seems to have been garbage collected",
      .evidence = {how},
      .advice =
          "keep a reference to the CFUNCTYPE or ffi.callback object for as long as the library may call it. If you "
          "do, check that its declared arguments are the library's.",
      .explains = {"null-pointer", "corrupt-pointer", "python-object-corrupt", "concurrent-access",
                   "illegal-instruction", "python-without-gil", "out-of-bounds"},
      .outranks_symptoms = true};
}

}  // namespace tracegpu::rules
