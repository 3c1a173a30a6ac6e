// Other threads were in the same code, or on the same CUDA stream. That is never proof of a race.
#include <fmt/format.h>

#include "diagnose/rule_list.h"
#include "timeline/cuda/view.h"

namespace tracegpu::rules {
namespace {

// One that waits for work is not at work, but malloc makes system calls and takes locks in the middle of it.
bool is_at_work(const ThreadView& view) {
  if (view.snapshot == nullptr || view.stack == nullptr) return false;
  if (view.snapshot->state == "running" || view.snapshot->state == "runnable" || !view.snapshot->syscall) return true;
  const std::string& call = view.snapshot->syscall->name;
  return call == "mmap" || call == "mprotect" || call == "munmap" || call == "brk" || call == "madvise" ||
         std::ranges::any_of(view.stack->frames,
                             [](const Frame& frame) { return frame.function == "malloc" || frame.function == "free"; });
}

Verdict in_same_code(const Case& it) {
  const Frame* site = site_of(it.threads[0]);
  // The GIL keeps Python code apart.
  if (site == nullptr || site->kind != FrameKind::native || is_runtime(*site)) return std::nullopt;
  const auto same_as = [](const Frame& wanted) {
    return [&wanted](const Frame& frame) {
      return frame.module == wanted.module &&
             (wanted.function.empty() ? frame.address == wanted.address : frame.function == wanted.function);
    };
  };
  const auto same = same_as(*site);
  // The fault may be in a small function that the shared code had just called.
  const Frame* caller = site != &it.threads[0].stack->frames.back() && !is_runtime(site[1]) ? site + 1 : site;
  const Frame* shared = site;
  const auto is_there = [&](const ThreadView& view) {
    if (std::ranges::any_of(view.stack->frames, same)) return true;
    const Frame* own = site_of(view);
    if (own == nullptr || own->kind != FrameKind::native || !same_as(*caller)(*own)) return false;
    shared = caller;
    return true;
  };
  std::vector<std::string> others;
  Tid first_other{};
  for (const ThreadView& view : it.threads) {
    // If they all fault, the data is bad for each of them alone.
    if (view.own_fault != nullptr && view.own_fault->snapshot.pc == it.incident.fault()->snapshot.pc &&
        view.own_fault->address != it.address)
      return std::nullopt;
    if (view.crashed || !is_at_work(view) || !is_there(view)) continue;
    if (others.empty()) first_other = view.thread->tid;
    others.push_back(fmt::format("{} {}", view.thread->tid, view.thread->name));
  }
  if (others.empty()) return std::nullopt;
  const std::size_t count = others.size();
  others.resize(std::min<std::size_t>(count, 4));
  // A container that fails as it follows or changes its own links has been corrupted, or changed under the thread's
  // feet. A bad index into a vector, or an exception, passes through std:: as well, and says nothing of other threads.
  const bool in_container = std::any_of(it.frames.begin(), std::ranges::find_if(it.frames, same), [](const Frame& f) {
    return starts_with_any(f.function, {"std::_Hashtable", "std::__detail::_Hash", "std::_Rb_tree",
                                        "std::__detail::_List", "std::_Deque", "std::deque", "std::_Sp_counted"}) ||
           (f.function.starts_with("std::vector") && f.function.find("_M_realloc") != std::string::npos);
  });
  return Finding{
      .id = "concurrent-access",
      .confidence = in_container ? Confidence::likely : Confidence::possible,
      .summary = "threads may have raced on shared data: others were in the same code",
      .evidence = {Evidence(
          it.beside(first_other),
          fmt::format("{} in {} too: {}{}.", count_of(count, "other thread") + (count == 1 ? " was" : " were"),
                      describe(*shared), fmt::join(others, ", "), count > others.size() ? ", ..." : ""))},
      .advice = "check that a lock protects the data that these threads share. ThreadSanitizer can confirm a race.",
      .outranks_symptoms = true};
}

Verdict on_same_stream(const Case& it) {
  const CudaCall* call =
      view_cuda_thread(it.process, it.threads[0].thread->tid, it.incident.time, it.threads[0].stack).in_flight;
  if (call == nullptr || !call->stream || *call->stream == per_thread_stream) return std::nullopt;
  const CudaObject* stream =
      cuda_object_at(it.process.cuda, CudaKind::stream, *call->stream, it.incident.time, call->context);
  if (stream == nullptr) return std::nullopt;
  const auto others = std::ranges::count_if(stream->users, [&](const CudaUser& user) {
    return user.tid != call->tid && it.incident.time - user.last < 100ms;
  });
  if (others == 0) return std::nullopt;
  return Finding{
      .id = "concurrent-access",
      .confidence = Confidence::possible,
      .summary = "threads may have raced on a CUDA stream",
      .evidence = {fmt::format("It was inside {} on stream {}, which {} had used in the last 100 ms.", call->name,
                               hex(*call->stream), count_of(others, "other thread"))},
      .advice = "threads may share a stream, but the object that holds it needs a lock. Try a stream for each thread.",
      .outranks_symptoms = true};
}

}  // namespace

Verdict concurrent_access(const Case& it) {
  const bool corrupt = (it.fault != nullptr && it.incident.signal() == SIGSEGV) || it.aborted();
  // An exception or a failed assert is the program's own verdict, and its threads share code as a matter of course.
  const bool own_verdict = std::ranges::any_of(it.frames, [](const Frame& frame) {
    return starts_with_any(frame.function, {"std::terminate", "__cxa_throw", "__assert_fail"});
  });
  if (!corrupt || own_verdict || it.frames.empty()) return std::nullopt;
  Verdict verdict = on_same_stream(it);
  return verdict ? verdict : in_same_code(it);
}

}  // namespace tracegpu::rules
