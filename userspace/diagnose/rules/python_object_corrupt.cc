// The interpreter faulted in its own code. It does that almost only when an extension has damaged an object earlier.
#include <fmt/core.h>

#include "diagnose/circumstances.h"
#include "diagnose/rule_list.h"

namespace tracegpu::rules {

Verdict python_object_corrupt(const Case& it) {
  if (it.fault == nullptr || it.incident.signal() != SIGSEGV || it.frames.empty() ||
      !is_in_interpreter_alone(it.frames) || it.python.gil_holder != it.threads[0].thread) {
    return std::nullopt;
  }
  // A buffer that Python code was given, such as an mmap or a memoryview, faults in a copy or where something was
  // mapped.
  if (is_runtime(it.frames[0]) || it.site.mapping || it.site.unmapping != nullptr) return std::nullopt;
  const std::vector<std::string> extensions = extensions_of(it.process);
  const bool has_ctypes = std::ranges::any_of(it.process.memory.content().mappings, [](const auto& each) {
    return base_name(each.second.path).starts_with("_ctypes.");
  });
  if (extensions.empty() && !has_ctypes) return std::nullopt;

  const bool manages_objects = std::any_of(
      it.frames.begin(), it.frames.begin() + std::min<std::ptrdiff_t>(3, std::ssize(it.frames)),
      [](const Frame& frame) {
        return frame.function.ends_with("_dealloc") ||
               starts_with_any(frame.function, {"_Py_Dealloc", "PyObject_Malloc", "_PyObject_Malloc", "PyObject_Free",
                                                "_PyObject_Free", "pymalloc_", "PyObject_GC_", "_PyObject_GC_"});
      });
  const bool telltale = it.python.collecting || manages_objects || !it.address;
  Finding finding{
      .id = "python-object-corrupt",
      .confidence = telltale ? Confidence::likely : Confidence::possible,
      // The two leave the same evidence, so neither is favoured.
      .summary =
          "the interpreter met a damaged Python object: an extension either overwrote it by writing out of bounds, or "
          "freed it by getting a reference count wrong",
      .evidence = {fmt::format(
          "It faulted in {}. The damage was done earlier, so the Python line is probably innocent.",
          it.python.collecting ? "the garbage collector, which visits every object" : "the interpreter's own code")},
      .advice =
          "run with PYTHONMALLOC=debug, which fails closer to the damage. Look in the least tested extension for a "
          "borrowed reference that it returns or releases, and check the indexes and sizes that native code is given.",
      .explains = {"null-pointer", "corrupt-pointer", "concurrent-access", "out-of-bounds", "truncated-pointer"},
      .outranks_symptoms = true};
  if (!extensions.empty())
    finding.evidence.emplace_back(fmt::format("Its own libraries and extensions, most recently loaded first: {}.",
                                              list_of_extensions(extensions)));
  if (has_ctypes)
    finding.evidence.emplace_back("It had loaded ctypes, through which Python code can do the same damage.");
  return finding;
}

}  // namespace tracegpu::rules
