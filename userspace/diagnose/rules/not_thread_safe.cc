// Two threads were in functions that must not run at the same time, such as getenv and setenv.
#include "diagnose/circumstances.h"
#include "diagnose/rule_list.h"

namespace tracegpu::rules {
namespace {

// The functions are given by how their names start, with spaces between them.
struct Hazard {
  std::string_view readers;
  std::string_view writers;
  std::string_view what;
  std::string_view advice;
};

constexpr Hazard hazards[] = {
    {"getenv secure_getenv __libc_secure_getenv",
     "setenv __add_to_environ putenv unsetenv clearenv _Environ.__setitem__ _Environ.__delitem__", "the environment",
     "set every variable before the first thread starts. setenv and os.environ can free the array that getenv is "
     "reading, "
     "in glibc before 2.41."},
    {"setlocale __dcigettext _nl_find_ __strerror strerror", "setlocale", "the locale",
     "call setlocale once, before the first thread starts, or use uselocale."},
    {"fftw_plan_ fftwf_plan_ fftw_mkplan fftwf_mkplan fftw_destroy_plan fftwf_destroy_plan", "", "FFTW's planner",
     "make and destroy plans under one lock, or call fftw_make_planner_thread_safe."},
    {"H5", "", "HDF5's state",
     "call HDF5 from one thread at a time, use processes, or build it with --enable-threadsafe."},
    {"nc_ NC_ NC4_ nc4_", "", "netCDF's state", "call netCDF from one thread at a time, or use processes."},
    {"getpwnam getpwuid getgrnam getgrgid gethostbyname", "", "the C library's one buffer for the result",
     "use the forms that end in _r, or getaddrinfo."},
};

const Frame* frame_in(const ThreadView& thread, std::string_view functions) {
  if (thread.stack == nullptr) return nullptr;
  const std::vector<std::string_view> prefixes = split(functions, ' ');
  const Frame* found = nullptr;
  for (const Frame& frame : thread.stack->frames) {
    const auto starts = [&](std::string_view prefix) { return frame.function.starts_with(prefix); };
    // The outermost is the one that the program called. One that waits for the library's own lock is safe.
    if (frame.function.ends_with("_r") || frame.function.starts_with("H5TS")) return nullptr;
    if (std::ranges::any_of(prefixes, starts)) found = &frame;
    if (frame.kind == FrameKind::python && (found != nullptr || !is_framework(frame))) break;
  }
  return found;
}

Finding race_over(const Hazard& hazard, const Frame& own, Confidence confidence, Evidence evidence) {
  return {.id = "not-thread-safe",
          .confidence = confidence,
          .summary = fmt::format("it was in {} while another thread changed {}, which is not thread-safe", own.function,
                                 hazard.what),
          .evidence = {std::move(evidence)},
          .advice = std::string(hazard.advice),
          .explains = {"null-pointer", "corrupt-pointer", "concurrent-access", "use-after-unmap", "out-of-bounds",
                       "truncated-pointer", "crash-in-allocator"},
          .outranks_symptoms = true};
}

}  // namespace

Verdict not_thread_safe(const Case& it) {
  if ((it.fault == nullptr && !it.aborted()) || it.threads.size() < 2) return std::nullopt;
  for (const Hazard& hazard : hazards) {
    const std::string_view writers = hazard.writers.empty() ? hazard.readers : hazard.writers;
    const Frame* reader = frame_in(it.threads[0], hazard.readers);
    const Frame* own = reader != nullptr ? reader : frame_in(it.threads[0], writers);
    if (own == nullptr) continue;
    for (const ThreadView& other : it.threads) {
      const Frame* writer = other.crashed ? nullptr : frame_in(other, writers);
      if (writer == nullptr) continue;
      const Frame* line = users_line(other.stack->frames);
      if (line == nullptr) line = site_of(other);
      return race_over(
          hazard, *own, Confidence::likely,
          {it.beside(other.thread->tid), fmt::format("Thread {} was in {}{}.", other.thread->tid, writer->function,
                                                     line != nullptr ? ", under " + describe(*line) : "")});
    }
    // The writer is quick, and may be back in its caller by the time of the fault. Unless the name that getenv was
    // given is null, or is bad and faults in strlen, little else can make it fault.
    if (&hazard == hazards && reader != nullptr && it.fault != nullptr && it.address != Address{} &&
        !it.frames.empty() && it.frames[0].function.find("strlen") == std::string::npos) {
      Finding finding = race_over(
          hazard, *own, reader == it.threads[0].stack->frames.data() ? Confidence::likely : Confidence::possible,
          "The environment was corrupt as it read it, and the process had other threads. None was seen in setenv at "
          "that moment.");
      finding.summary =
          "it was in getenv, and another thread seems to have just changed the environment with setenv, which is not "
          "thread-safe";
      return finding;
    }
  }
  return std::nullopt;
}

}  // namespace tracegpu::rules
