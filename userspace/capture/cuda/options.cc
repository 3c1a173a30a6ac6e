#include "capture/cuda/options.h"

#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <filesystem>
#include <random>

#include "base/error.h"
#include "base/text.h"
#include "capture/cuda/library.h"
#include "capture/program_search.h"
#include "capture/uprobes/links.h"
#include "cupti/segment.h"
#include "knowledge/pattern.h"

namespace tracegpu {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view injection_variable = "CUDA_INJECTION64_PATH";
constexpr std::string_view driver_name = "libcuda.so.1";

void set(std::vector<std::string>& environment, std::string_view name, std::string_view value) {
  const std::string start = fmt::format("{}=", name);
  std::erase_if(environment, [&](const std::string& entry) { return entry.starts_with(start); });
  environment.push_back(start + std::string(value));
}

void add_folders(std::vector<std::string>& candidates, std::string_view list, const std::string& origin) {
  for (const std::string_view entry : split(list, ':')) {
    std::string folder(entry);
    for (const std::string_view token : {"${ORIGIN}", "$ORIGIN"}) {
      if (const std::size_t at = folder.find(token); at != std::string::npos) folder.replace(at, token.size(), origin);
    }
    candidates.push_back(fs::path(folder) / driver_name);
  }
}

// The cache's paths are plain strings, in the order of preference.
void add_cached(std::vector<std::string>& candidates) {
  const std::string cache = read_file("/etc/ld.so.cache").value_or("");
  const std::string ending = fmt::format("/{}", driver_name) + '\0';
  for (std::size_t at = cache.find(ending); at != std::string::npos; at = cache.find(ending, at + 1))
    candidates.emplace_back(cache.c_str() + (cache.rfind('\0', at) + 1));
}

// In the order of ld.so(8).
std::string find_driver(const std::string& name, const std::vector<std::string>& environment) {
  const fs::path program = find_program(name, value_of(environment, "PATH"));
  FileInspector inspector;
  const SearchPaths own = search_paths_of(inspector, program);
  std::vector<std::string> candidates;
  if (own.runpath.empty()) add_folders(candidates, own.rpath, program.parent_path());
  add_folders(candidates, value_of(environment, "LD_LIBRARY_PATH"), program.parent_path());
  add_folders(candidates, own.runpath, program.parent_path());
  add_cached(candidates);
  add_folders(candidates, "/usr/lib/x86_64-linux-gnu:/usr/lib64:/usr/lib", "");
  for (const std::string& candidate : candidates) {
    if (is_64_bit_elf(inspector, candidate)) return candidate;
  }
  return {};
}

}  // namespace

std::string injected_library() {
  std::error_code ignored;
  const fs::path folder = fs::read_symlink("/proc/self/exe", ignored).parent_path();
  for (const fs::path& place : {folder, folder.parent_path() / "lib/trace-gpu"}) {
    if (const fs::path path = place / "libtrace-gpu-cupti.so"; fs::is_regular_file(path, ignored)) return path;
  }
  return {};
}

std::vector<Features::Capability> cuda_capabilities() {
  const bool perf = access("/sys/bus/event_source/devices/uprobe", F_OK) == 0;
  const char* one_each = perf ? "one perf event for each probe, which is slow to detach" : "";
  return {{"cuda-cupti", injected_library(), "this build has no injected library; build it with a CUDA toolkit"},
          {"cuda-uprobes", has_uprobe_multi() ? "uprobe_multi" : one_each,
           "a job that is already running shows no CUDA calls; needs CONFIG_UPROBE_EVENTS=y"}};
}

void prepare_cuda_launch(CudaOptions& options, const std::string& program, std::vector<std::string>& environment) {
  if (options.mode == CudaMode::off) return;
  options.library = find_driver(program, environment);
  if (options.mode == CudaMode::uprobes) return;

  const std::string_view theirs = value_of(environment, injection_variable);
  const bool is_ours = base_name(theirs) == "libtrace-gpu-cupti.so";
  // CUPTI has one slot, which the job's profiler may want at any time. So the library is injected only when asked for.
  if (!is_ours && options.mode != CudaMode::cupti) return;
  const auto refuse = [](const std::string& obstacle) {
    throw Error(ExitStatus::cannot_trace, fmt::format("cannot use CUPTI: {}; use --cuda uprobes", obstacle));
  };
  if (!is_ours && !theirs.empty()) refuse(fmt::format("{} already names {}", injection_variable, valid_utf8(theirs)));
  const std::string library = is_ours ? std::string(theirs) : injected_library();
  if (library.empty()) refuse("this trace-gpu was built with no CUDA toolkit, and so has no injected library");

  std::random_device random;
  options.why_no_cupti = "the driver has not loaded the injected library";
  options.socket = fmt::format("trace-gpu-{:08x}{:08x}", random(), random());
  if (!is_ours) set(environment, injection_variable, library);
  set(environment, cupti::socket_variable, options.socket);
  if (options.mode == CudaMode::cupti) set(environment, cupti::mode_variable, "always");
}

std::string ask_for_gpu_dumps(const std::string& program, std::vector<std::string>& environment) {
  constexpr std::string_view on = "CUDA_ENABLE_COREDUMP_ON_EXCEPTION", flags = "CUDA_COREDUMP_GENERATION_FLAGS";
  const auto is_set = [&](std::string_view name) {
    return std::ranges::any_of(environment,
                               [&](const std::string& entry) { return entry.starts_with(fmt::format("{}=", name)); });
  };
  // The dumps that the user has asked for are read all the same.
  if (value_of(environment, on) == "1") return {};
  for (const std::string_view name : std::initializer_list<std::string_view>{on, "CUDA_ENABLE_USER_TRIGGERED_COREDUMP",
                                                                             "CUDA_DEVICE_WAITS_ON_EXCEPTION"}) {
    if (is_set(name)) return fmt::format("{} is set", name);
  }
  std::string chosen(value_of(environment, flags));
  const auto is_harmless = [&] {
    return matches_pattern(chosen, "skip_abort") && matches_pattern(chosen, "skip_global_memory");
  };
  if (is_set(flags) && !is_harmless())
    return fmt::format("{} is set, and lacks skip_abort or skip_global_memory", flags);
  const std::string driver = find_driver(program, environment);
  if (driver.empty()) return fmt::format("there is no {} on the job's library path", driver_name);
  FileInspector inspector;
  const std::string theirs = std::exchange(chosen, dump_flags_of(inspector, driver));
  if (!is_harmless())
    return fmt::format("{} does not know skip_abort, so a dump would abort the job", valid_utf8(driver));
  set(environment, on, "1");
  if (theirs.empty()) set(environment, flags, chosen);
  return {};
}

}  // namespace tracegpu
