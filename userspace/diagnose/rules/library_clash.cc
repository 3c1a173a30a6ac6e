// Two loaded libraries define the same symbols, were built for different C++ ABIs, or are copies of one runtime.
#include "diagnose/rule_list.h"
#include "incidents/libraries.h"

namespace tracegpu::rules {
namespace {

void add_load(const Case& it, std::string_view module, Finding& finding) {
  const LoadedLibrary library = find_library(it.process, module);
  if (library.path.empty()) return;
  const Stack* stack = library.load != nullptr ? it.timeline.stack(library.load->stack) : nullptr;
  const Frame* line = stack != nullptr ? loading_line(*stack) : nullptr;
  if (line == nullptr)
    return static_cast<void>(finding.evidence.emplace_back(fmt::format("{} is {}.", module, library.path)));
  const LibraryLoad& load = *library.load;
  finding.evidence.emplace_back(
      Citation{load.pid, load.tid, load.time, load.stack},
      fmt::format("{} was loaded {}, by {}.", library.path, it.ago(load.time), describe(*line)));
}

Finding clash_between(const Case& it, std::string_view first, std::string_view second, Finding finding) {
  finding.id = "library-clash";
  if (finding.confidence != Confidence::possible)
    finding.explains = {"null-pointer", "corrupt-pointer", "concurrent-access", "out-of-bounds", "crash-in-allocator"};
  finding.outranks_symptoms = true;
  add_load(it, first, finding);
  add_load(it, second, finding);
  return finding;
}

// The frames from the fault to the first Python one. A crossing farther out has had its chance to fail, and did not.
std::span<const Frame> failing_call(const Case& it) {
  return {it.frames.begin(), std::ranges::find(it.frames, FrameKind::python, &Frame::kind)};
}

Verdict by_one_symbol(const Case& it) {
  const std::span<const Frame> frames = failing_call(it);
  for (std::size_t at = 0; at + 1 < frames.size(); at++) {
    const Frame& callee = frames[at];
    const Frame& caller = frames[at + 1];
    if (!callee.also_defined_by_caller) continue;
    // The routines of BLAS and LAPACK, whose names end so, are meant to be replaced by another library's.
    const bool interchangeable =
        callee.function.ends_with('_') || starts_with_any(callee.function, {"cblas_", "MPI_", "PMPI_", "GOMP_"});
    return clash_between(
        it, callee.module, caller.module,
        {.confidence = interchangeable ? Confidence::possible : Confidence::likely,
         .summary = fmt::format("{} and {} define the same symbols, and a call from one went to the other's copy",
                                caller.module, callee.module),
         .evidence = {fmt::format(
             "{} called {}, which it defines itself, and the dynamic linker bound that to the one in {}.",
             describe(caller), short_name(callee), callee.module)},
         .advice =
             "build the two against one shared copy of that code, or hide their copies (-fvisibility=hidden, "
             "-Wl,--exclude-libs,ALL). Loading them in the other order, or without RTLD_GLOBAL, may get round it."});
  }
  return std::nullopt;
}

Verdict by_two_abis(const Case& it) {
  const std::span<const Frame> frames = failing_call(it);
  for (std::size_t at = 0; at + 1 < frames.size(); at++) {
    const Frame& callee = frames[at];
    const Frame& caller = frames[at + 1];
    if (callee.string_abi.empty() || caller.string_abi.empty() || callee.string_abi == caller.string_abi ||
        callee.module == caller.module)
      continue;
    // Libraries of different ABIs get on well through a C interface, which has no mangled names.
    const bool in_a_string =
        std::any_of(frames.begin(), frames.begin() + static_cast<std::ptrdiff_t>(at) + 1, [](const Frame& frame) {
          return frame.function.find("string") != std::string::npos || frame.function.find("mem") < 3;
        });
    const bool passes_objects = callee.function.find("::") != std::string::npos;
    if (!in_a_string && !passes_objects) continue;
    return clash_between(
        it, callee.module, caller.module,
        {.confidence = in_a_string ? Confidence::likely : Confidence::possible,
         .summary =
             fmt::format("{} and {} were built for different C++ ABIs, in which a std::string is laid out differently",
                         caller.module, callee.module),
         .evidence = {fmt::format("{}, built for {}, called {}, built for {}.", describe(caller), caller.string_abi,
                                  describe(callee), callee.string_abi)},
         .advice = "rebuild one of them with the other's standard library and _GLIBCXX_USE_CXX11_ABI."});
  }
  return std::nullopt;
}

Verdict by_two_copies(const Case& it) {
  const std::span<const Frame> frames = failing_call(it);
  const auto own = std::ranges::find_if(frames, [](const Frame& frame) { return !frame.is(Role::c_library); });
  if (own == frames.end()) return std::nullopt;
  const std::vector<std::string> copies = copies_of(it.process, own->module);
  if (copies.size() < 2) return std::nullopt;
  const auto is_other = [&](std::string_view path) { return base_name(path) != own->module; };
  const auto on_stack = std::ranges::find_if(copies, [&](const std::string& path) {
    return is_other(path) && std::ranges::count(it.frames, base_name(path), &Frame::module) > 0;
  });
  const auto other = on_stack != copies.end() ? on_stack : std::ranges::find_if(copies, is_other);
  const std::string& second = other != copies.end() ? *other : copies[1];
  // Wheels often bring their own copies of one runtime, and mostly get on.
  Finding finding = clash_between(
      it, own->module, other != copies.end() ? base_name(second) : "",
      {.confidence = on_stack != copies.end() ? Confidence::likely : Confidence::possible,
       .summary = fmt::format("two copies of one runtime were loaded, {} and {}, and it failed inside one", own->module,
                              base_name(second)),
       .advice =
           "make the packages that bring them share one copy: install them from the same source, or load that copy "
           "first with LD_PRELOAD."});
  if (other == copies.end()) finding.evidence.emplace_back(fmt::format("The two are {} and {}.", copies[0], copies[1]));
  finding.outranks_symptoms = false;
  return finding;
}

}  // namespace

Verdict library_clash(const Case& it) {
  if (it.fault == nullptr && !it.aborted()) return std::nullopt;
  for (const auto sign : {by_one_symbol, by_two_abis, by_two_copies}) {
    if (Verdict verdict = sign(it)) return verdict;
  }
  return std::nullopt;
}

}  // namespace tracegpu::rules
