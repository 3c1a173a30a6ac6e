#include "capture/cuda/probes.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>

#include "base/bytes.h"
#include "base/error.h"
#include "capture/arch/cpu.h"
#include "capture/cuda/decoder.h"
#include "capture/cuda/library.h"
#include "capture/uprobes/programs.h"
#include "cuda.skel.h"
#include "probes/cuda_calls.h"

namespace tracegpu {

struct CudaProbes::Library {
  Library(Uprobes& uprobes, int place, ProbeSites sites) : file(uprobes, place, std::move(sites)) {}

  ProbedFile file;
  Time since;
  std::array<ProbedFile::Links, 3> cold;
  ProbedFile::Links hot;
};

namespace {

tg_cuda_thread_key key_for(Pid pid, Tid tid) { return {static_cast<__u32>(pid), static_cast<__u32>(tid)}; }

// The runtime has only the functions that give the text of an error.
bool is_runtime(const CudaProbes::Library& library) {
  return std::ranges::all_of(library.file.sites(),
                             [](const ProbeSite& site) { return site.row >= TG_CUDA_ROW_ERROR_TEXT; });
}

}  // namespace

CudaProbes::CudaProbes(const KernelPrograms& programs, const Features& features, Uprobes& uprobes, bool hot_probes,
                       std::vector<Captured>& out)
    : out_(out), wants_results_(features.has(Feature::return_probes)), uprobes_(uprobes) {
  load(programs, features, hot_probes ? TG_CUDA_WORK_LOGS : 0);
  if (!hot_probes) narrow();
}

void CudaProbes::load(const KernelPrograms& programs, const Features& features, std::uint32_t work_logs) {
  const RelocationTypes relocations;
#ifndef __clang_analyzer__  // it does not know that libbpf frees what the skeleton allocates
  const bpf_object_open_opts options = relocations.options();
  skeleton_.reset(cuda_bpf::open(&options), cuda_bpf::destroy);
#endif
  require_of_kernel(skeleton_ != nullptr);
  skeleton_->rodata->settings = programs.settings();
  tg_cuda_settings& settings = skeleton_->rodata->cuda;
  for (unsigned row = 0; row < probes::cuda_export_count; row++)
    settings.recipes[row] = probes::cuda_exports[row].recipe;
  require_of_kernel(bpf_map__set_max_entries(skeleton_->maps.work_logs, std::max(work_logs, 1U)) == 0);
  if (features.has(Feature::map_allocator)) bpf_map__set_map_flags(skeleton_->maps.threads, BPF_F_NO_PREALLOC);
  load_uprobe_programs(*skeleton_->skeleton, relocations, programs);
  for (std::uint32_t work_log = 0; work_log < work_logs; work_log++) free_work_log(work_log);

  const auto deliver = [](void* self, void* data, std::size_t size) {
    auto& probes = *static_cast<CudaProbes*>(self);
    probes.decode(as_bytes(data, size));
    return --probes.budget_ > 0 ? 0 : -EAGAIN;
  };
  ring_.reset(ring_buffer__new(bpf_map__fd(skeleton_->maps.announcements), deliver, this, nullptr), ring_buffer__free);
  require_of_kernel(ring_ != nullptr);
  mark_.emplace(bpf_map__fd(skeleton_->maps.announcements));
}

std::shared_ptr<CudaProbes::Library> CudaProbes::find(std::uint64_t inode) const {
  for (const auto& each : libraries_) {
    if (auto library = each.lock(); library && library->file.version().inode == static_cast<std::uint32_t>(inode))
      return library;
  }
  return nullptr;
}

Time CudaProbes::probed_since(const Library& library) { return library.since; }

bool CudaProbes::has_error_log(const Library& library) {
  return std::ranges::count(library.file.sites(), TG_CUDA_ROW_OTHER_CALL, &ProbeSite::row) > 0;
}

bool CudaProbes::sees_results(const Library& library) {
  return std::ranges::none_of(library.file.sites(), [](const ProbeSite& site) {
    return site.row < probes::cuda_export_count && site.has_ways_out == 0 &&
           tg_cuda_only_queues(probes::cuda_exports[site.row].recipe.verb) == 0;
  });
}

std::shared_ptr<CudaProbes::Library> CudaProbes::probe(FileInspector& inspector, Fd file, std::uint64_t device) {
  constexpr std::ptrdiff_t most_drivers = 16, most_runtimes = 64;
  const auto status = status_of(file.get());
  if (!status) throw Error(ExitStatus::cannot_trace, "the library could not be opened");
  std::erase_if(libraries_, [](const auto& each) { return each.expired(); });
  for (const auto& each : libraries_) {
    if (auto known = each.lock(); known->file.version() == FileVersion::of(*status)) return known;
  }

  ProbeSites sites = find_probe_sites(inspector, file.get(), device);
  if (sites.empty()) throw Error(ExitStatus::cannot_trace, "the library exports no CUDA driver call");
  auto library = std::make_shared<Library>(uprobes_, file.get(), wants_results_ ? sites : without_ways_out(sites));
  const bool runtime = is_runtime(*library);
  const auto is_alike = [&](const auto& each) { return is_runtime(*each.lock()) == runtime; };
  if (std::ranges::count_if(libraries_, is_alike) >= (runtime ? most_runtimes : most_drivers))
    throw Error(ExitStatus::cannot_trace, "too many different copies of the library are in use");
  const auto logs = [](const ProbeSite& site) { return site.row == TG_CUDA_ROW_OTHER_CALL; };
  const auto gives_text = [](const ProbeSite& site) { return site.row >= TG_CUDA_ROW_ERROR_TEXT; };
  library->cold = {library->file.attach(bpf_program__fd(skeleton_->progs.enter_error_log), logs),
                   library->file.attach(bpf_program__fd(skeleton_->progs.enter_error_text), gives_text),
                   attach(*library, false, Pid{})};
  if (skeleton_->bss->narrowed == 0) library->hot = attach(*library, true, Pid{});
  library->since = Clock::now();
  libraries_.push_back(library);
  // Its perf events would take many seconds to go, and the next job's would have to wait for them.
  if (!uprobes_.is_multi() && !runtime) uprobes_.keep_for(std::chrono::years(1), library->file, library);
  const auto lacks_log = [](const auto& each) { return !is_runtime(*each.lock()) && !has_error_log(*each.lock()); };
  skeleton_->bss->drivers_log_errors = std::ranges::none_of(libraries_, lacks_log) ? 1 : 0;
  return library;
}

ProbedFile::Links CudaProbes::attach(const Library& library, bool hot, Pid pid) const {
  const auto& programs = skeleton_->progs;
  const bpf_program* program = !hot           ? programs.enter_cold
                               : pid == Pid{} ? programs.enter_hot_of_all
                                              : programs.enter_hot_of_one;
  const auto is_wanted = [&](const ProbeSite& site) {
    return site.row < probes::cuda_export_count && (probes::cuda_exports[site.row].recipe.hot != 0) == hot;
  };
  return library.file.attach(bpf_program__fd(program), is_wanted, pid);
}

void CudaProbes::attach_to_one(Pid pid, Followed& followed) {
  try {
    followed.links = attach(*followed.library, true, pid);
  } catch (const Error&) {
    // Nearly always, it has ended. Until it is reaped it still has a pid, but no memory and so no program.
    if (access(fmt::format("/proc/{}/exe", pid).c_str(), F_OK) == 0) std::atomic_ref(skeleton_->bss->lost_calls)++;
  }
}

bool CudaProbes::follow(Pid pid, const std::shared_ptr<Library>& library) {
  if (const auto known = followed_.find(pid); known != followed_.end() && known->second.library == library) return true;
  unfollow(pid);
  Followed& followed = followed_[pid] = {library, {}};
  if (skeleton_->bss->narrowed != 0) attach_to_one(pid, followed);
  return skeleton_->bss->narrowed == 0;
}

bool CudaProbes::following_is_dear() const { return !uprobes_.is_multi() && skeleton_->bss->narrowed != 0; }

void CudaProbes::unfollow(Pid pid) { followed_.erase(pid); }

void CudaProbes::narrow() {
  if (skeleton_->bss->narrowed != 0) return;
  for (auto& [pid, followed] : followed_) attach_to_one(pid, followed);
  skeleton_->bss->narrowed = 1;
  for (const auto& each : libraries_) {
    if (const auto library = each.lock()) library->hot.reset();
  }
}

int CudaProbes::wakeup_fd() const { return ring_buffer__epoll_fd(ring_.get()); }
std::uint64_t CudaProbes::lost() const {
  return skeleton_->bss->lost_calls + skeleton_->bss->losses[TG_LOST_FAILURE_RECORDS];
}

bool CudaProbes::drain() {
  mark_->set();
  budget_ = 1 << 16;
  ring_buffer__consume(ring_.get());
  // A round later, so that the forks and mappings that came before the bystander have been followed, with no gap.
  if (std::exchange(bystander_seen_, skeleton_->bss->bystander_seen != 0)) narrow();
  return mark_->is_passed();
}

void CudaProbes::decode(std::string_view record) {
  const auto& header = *reinterpret_cast<const tg_header*>(record.data());
  if (header.kind == TG_CUDA_WAKEUP) return;
  Captured captured{.event = {time_from_ns(header.time), Pid(header.pid), Tid(header.tid)}};
  if (header.kind == TG_CUDA_STICKY_LOG) {
    const tg_cuda_log& log = reinterpret_cast<const tg_cuda_thread*>(record.data())->log;
    auto& seen = captured.event.what.emplace<CudaThreadSeen>(decode_log(log, log, Tid(header.tid)));
    seen.at_error = true;
    read_work(log, Tid(header.tid), seen);
    out_.push_back(std::move(captured));
    return;
  }
  const auto& announced = *reinterpret_cast<const tg_cuda_record*>(record.data());
  auto call = decode_call(announced.call, Tid(header.tid), header.kind == TG_CUDA_NAMED ? text_in(announced.text) : "");
  if (!call) return;
  if (header.kind == TG_CUDA_WITH_STACK && announced.stack.size > 0) {
    // The pc is the return address. One byte back, it is on the line of the call.
    tg_registers registers = announced.stack.registers;
    arch::step_back(registers);
    const MemoryCopy top{arch::sp(registers), std::string(as_bytes(announced.stack.bytes, announced.stack.size))};
    captured.stack = std::make_shared<RawStack>(RawStack{arch::dwarf_registers(registers), {top}, nullptr, "top only"});
    call->stack = {StackId{++last_stack_}, captured.stack};
  }
  captured.event.what = std::move(*call);
  out_.push_back(std::move(captured));
}

std::vector<Tid> CudaProbes::threads_of(Pid pid) const {
  std::vector<Tid> tids;
  tg_cuda_thread_key key{};
  const int map = bpf_map__fd(skeleton_->maps.threads);
  for (int i = 0; i < TG_CUDA_THREADS && bpf_map_get_next_key(map, i == 0 ? nullptr : &key, &key) == 0; i++) {
    if (Pid(key.pid) == pid) tids.push_back(Tid(key.tid));
  }
  return tids;
}

bool CudaProbes::read_thread(Pid pid, Tid tid, tg_cuda_thread& thread) const {
  const tg_cuda_thread_key key = key_for(pid, tid);
  return bpf_map_lookup_elem(bpf_map__fd(skeleton_->maps.threads), &key, &thread) == 0;
}

void CudaProbes::read_work(const tg_cuda_log& log, Tid tid, CudaThreadSeen& seen) const {
  if (log.work_log == 0) return;
  const std::uint32_t number = log.work_log - 1;
  const int map = bpf_map__fd(skeleton_->maps.work_logs);
  std::vector<tg_cuda_work_log> copies(2);
  for (tg_cuda_work_log& copy : copies) {
    if (bpf_map_lookup_elem(map, &number, &copy) != 0) return;
  }
  decode_work(copies[0], copies[1].count, tid, seen);
}

std::optional<CudaThreadSeen> CudaProbes::read_log(Pid pid, Tid tid, bool with_work) const {
  tg_cuda_thread first, second;
  if (!read_thread(pid, tid, first) || !read_thread(pid, tid, second)) return std::nullopt;
  CudaThreadSeen seen = decode_log(first.log, second.log, tid);
  if (with_work) read_work(first.log, tid, seen);
  return seen;
}

void CudaProbes::free_work_log(std::uint32_t number) const {
  bpf_map_update_elem(bpf_map__fd(skeleton_->maps.free_work_logs), nullptr, &number, BPF_ANY);
}

void CudaProbes::erase_log(Pid pid, Tid tid) const {
  tg_cuda_thread thread;
  if (!read_thread(pid, tid, thread)) return;
  const tg_cuda_thread_key key = key_for(pid, tid);
  if (bpf_map_delete_elem(bpf_map__fd(skeleton_->maps.threads), &key) == 0 && thread.log.work_log != 0)
    free_work_log(thread.log.work_log - 1);
}

bool CudaProbes::is_in_call_since(Pid pid, Tid tid, Time time) const {
  tg_cuda_thread thread;
  return read_thread(pid, tid, thread) && thread.log.is_open != 0 && time_from_ns(thread.log.open.began) <= time;
}

}  // namespace tracegpu
