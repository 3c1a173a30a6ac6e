#include "capture/kernel/kernel_programs.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <fcntl.h>
#include <algorithm>
#include <bit>

#include "base/addresses.h"
#include "base/bytes.h"
#include "base/error.h"
#include "base/handles.h"
#include "bpf/probe_sites.h"
#include "bpf/records.h"
#include "capture/kernel/kernel_types.h"
#include "capture/uprobes/links.h"
#include "tracer.skel.h"
#include "tracer_direct.skel.h"

namespace tracegpu {
namespace {

std::uint32_t own_pid_namespace() {
  constexpr ino_t initial = 0xEFFFFFFC;
  struct stat status {};
  return stat("/proc/self/ns/pid", &status) != 0 || status.st_ino == initial ? 0 : status.st_ino;
}

void choose_programs(tracer_bpf& skeleton, const Features& features, const KernelSettings& settings) {
  const auto& programs = skeleton.progs;
  const auto load_if = [](bool wanted, std::initializer_list<bpf_program*> chosen) {
    for (bpf_program* program : chosen) bpf_program__set_autoload(program, wanted);
  };
  const bool fentry = features.has(Feature::fentry);
  load_if(fentry, {programs.before_mmap, programs.before_munmap, programs.before_mremap, programs.before_brk,
                   programs.before_madvise, programs.before_mprotect});
  // On some kernels this tracepoint fires on every page fault.
  load_if(!fentry && features.has(Feature::mmap_lock), {programs.address_space_locked});
  load_if(fentry && !features.has(Feature::exit_memory), {programs.before_exit});
  load_if(features.has(Feature::find_vma), {programs.find_fault_mapping});
  load_if(settings.last_words, {programs.find_last_words});
  using Route = Features::DescriptorRoute;
  const Route route = features.descriptor_route();
  load_if(route == Route::socket_tracepoints, {programs.socket_sent, programs.socket_received});
  load_if(route == Route::fexit,
          {programs.stream_sent, programs.datagram_sent, programs.stream_received, programs.packet_received,
           programs.datagram_received, programs.descriptors_installed});
  load_if(route == Route::syscall_exits, {programs.syscall_returned});
  load_if(fentry && route != Route::syscall_exits && features.has(Feature::pidfd_getfd), {programs.descriptor_taken});
  const bool on_fexit = features.sees_calls_through_fexit();
  load_if(!on_fexit, {programs.outside_call_returned});
  bpf_program* program = nullptr;
  bpf_object__for_each_program(program, skeleton.obj) {
    if (program == programs.outside_call_ended ||
        std::string_view(bpf_program__name(program)).starts_with("after_call_"))
      load_if(on_fexit, {program});
  }
  bpf_program__set_autoattach(programs.outside_call_ended, false);
  load_if(settings.cgroup_id != 0 && settings.cgroup_id != TG_WHOLE_HOST, {programs.task_moved});
  if (!settings.only_scans) return;
  bpf_object__for_each_program(program, skeleton.obj)
      load_if(program == programs.scan_tasks || program == programs.read_preserved_register, {program});
}

void size_maps(tracer_bpf& skeleton, const Features& features) {
  const auto& maps = skeleton.maps;
  // Each CPU keeps up to this many free entries of an LRU map to itself, and the kernel then evicts live ones.
  constexpr int kept_by_each_cpu = 128;
  for (bpf_map* map : {maps.offers, maps.batches, maps.sending_sockets, maps.offset_users})
    bpf_map__set_max_entries(map, bpf_map__max_entries(map) + kept_by_each_cpu * libbpf_num_possible_cpus());
  if (!features.has(Feature::map_allocator)) return;
  bpf_map__set_max_entries(maps.routine_failures, 8192);
  for (bpf_map* map : {maps.traced, maps.interpreters, maps.jit_lists, maps.probe_sites, maps.routine_failures})
    bpf_map__set_map_flags(map, BPF_F_NO_PREALLOC);
}

template <class Visit>
void for_each_loaded(const tracer_bpf& skeleton, Visit visit) {
  bpf_program* program = nullptr;
  bpf_object__for_each_program(program, skeleton.obj) {
    if (bpf_program__autoload(program)) visit(program);
  }
}

}  // namespace

void prepare_libbpf() {
  if (getenv("TRACE_GPU_DEBUG") == nullptr) libbpf_set_print(nullptr);
}

KernelPrograms::KernelPrograms(Features& features, const KernelSettings& settings, Reader reader)
    : reader_(std::move(reader)) {
  int error = start(features, settings);
  for (const Feature optional : {Feature::call_fexit, Feature::direct_reads, Feature::fentry}) {
    if (error == 0 || !features.has(optional)) continue;
    stop();
    features.set(optional, false);
    error = start(features, settings);
  }
  if (error == 0) return;
  stop();
  throw Error(
      ExitStatus::cannot_trace,
      fmt::format("the kernel refused the BPF programs ({}): set TRACE_GPU_DEBUG=1 to see why", reason(-error)));
}

KernelPrograms::~KernelPrograms() { stop(); }

int KernelPrograms::start(const Features& features, const KernelSettings& settings) {
  const bool direct_reads = features.has(Feature::direct_reads);
  skeleton_ = static_cast<tracer_bpf*>(calloc(1, sizeof(tracer_bpf)));
  if (skeleton_ == nullptr || tracer_bpf__create_skeleton(skeleton_) != 0) return -ENOMEM;
  // The two builds have the same maps, programs and variables, so one skeleton serves both.
  bpf_object_skeleton& layout = *skeleton_->skeleton;
  if (direct_reads) layout.data = const_cast<void*>(tracer_direct_bpf::elf_bytes(&layout.data_sz));
  const KernelTypes kernel;
  const RelocationTypes relocations;
  const bpf_object_open_opts options = relocations.options();
  if (const int error = bpf_object__open_skeleton(&layout, &options)) return error;
  relocations.fill(kernel, *skeleton_->obj);
  const auto ring_size = [](std::uint64_t bytes) {
    return std::bit_ceil(std::max<std::uint64_t>(bytes, getpagesize()));
  };
  tg_settings& shared = skeleton_->rodata->settings;
  shared = {.cgroup_id = settings.cgroup_id,
            .event_ring_size = ring_size(settings.event_ring_size),
            .failure_ring_size = ring_size(settings.failure_ring_size),
            .pid_namespace = own_pid_namespace(),
            .collector_pid = static_cast<__u32>(getpid()),
            .exits_only = features.descriptor_route() == Features::DescriptorRoute::syscall_exits,
            .last_words = settings.last_words,
            .shares_rings = settings.shares_rings,
            .word_type = static_cast<__u32>(kernel.structure("range")),
            .has_cookies = features.has(Feature::uprobe_multi) && has_uprobe_multi(),
            .page_size = static_cast<__u32>(getpagesize()),
            .address_mask = user_address_mask()};
  bpf_map__set_max_entries(skeleton_->maps.events, shared.event_ring_size);
  bpf_map__set_max_entries(skeleton_->maps.failures, shared.failure_ring_size);
  choose_programs(*skeleton_, features, settings);
  size_maps(*skeleton_, features);
  if (uses_uprobe_multi()) {
    bpf_program__set_expected_attach_type(skeleton_->progs.python_site_reached,
                                          static_cast<bpf_attach_type>(uprobe_multi_attach_type));
  }
  if (const int error = tracer_bpf::load(skeleton_)) return error;
  if (const int key = 0, shared_part = bpf_program__fd(skeleton_->progs.outside_call_ended); shared_part >= 0) {
    if (bpf_map_update_elem(bpf_map__fd(skeleton_->maps.after_fexit), &key, &shared_part, BPF_ANY) != 0) return -errno;
  }
  // A process that has mapped nothing has round 0, which must not pass for a recent one.
  skeleton_->bss->collector_round = 16;
  tell_the_time();
  if (const int error = tracer_bpf::attach(skeleton_)) return error;

  const auto deliver = [](void* self, void* data, std::size_t size) {
    auto& programs = *static_cast<KernelPrograms*>(self);
    programs.reader_(as_bytes(data, size));
    return --programs.budget_ > 0 ? 0 : -EAGAIN;
  };
  for (const bpf_map* ring : {skeleton_->maps.failures, skeleton_->maps.events}) marks_.emplace_back(bpf_map__fd(ring));
  rings_ = ring_buffer__new(bpf_map__fd(skeleton_->maps.failures), deliver, this, nullptr);
  if (rings_ == nullptr) return -errno;
  return ring_buffer__add(rings_, bpf_map__fd(skeleton_->maps.events), deliver, this);
}

void KernelPrograms::stop() {
  marks_.clear();
  ring_buffer__free(std::exchange(rings_, nullptr));
  tracer_bpf::destroy(std::exchange(skeleton_, nullptr));
}

RegisterReader KernelPrograms::register_reader() const {
  const auto program =
      std::make_shared<Fd>(fcntl(bpf_program__fd(skeleton_->progs.read_preserved_register), F_DUPFD_CLOEXEC, 0));
  return [program](tg_task_found& thread) {
    for (std::uint64_t half = 0; half < 2UL * TG_PRESERVED_COUNT; half++) {
      const std::array<std::uint64_t, 2> arguments{thread.registers_address, half};
      bpf_test_run_opts run{};
      run.sz = sizeof(run);
      run.ctx_in = arguments.data();
      run.ctx_size_in = sizeof(arguments);
      if (bpf_prog_test_run_opts(program->get(), &run) != 0) return;
      __u64& word = thread.registers.words[TG_FIRST_PRESERVED + half / 2];
      word = half % 2 == 0 ? run.retval : word | __u64{run.retval} << 32;
    }
  };
}

void KernelPrograms::trace(Pid pid) {
  const tg_process fresh{};
  if (bpf_map_update_elem(bpf_map__fd(skeleton_->maps.traced), &pid, &fresh, BPF_NOEXIST) == 0 || errno == EEXIST)
    return;
  throw Error(ExitStatus::cannot_trace, fmt::format("cannot attach to {}: {}", pid, reason()));
}

void KernelPrograms::forget(Pid pid) { bpf_map_delete_elem(bpf_map__fd(skeleton_->maps.traced), &pid); }

bool KernelPrograms::traces(Pid pid) const {
  tg_process process{};
  return bpf_map_lookup_elem(bpf_map__fd(skeleton_->maps.traced), &pid, &process) == 0;
}

bool KernelPrograms::traces_any() const {
  Pid first{};
  return bpf_map_get_next_key(bpf_map__fd(skeleton_->maps.traced), nullptr, &first) == 0;
}

void KernelPrograms::set_jit_lists(Pid pid, const tg_jit_lists& lists) {
  bpf_map_update_elem(bpf_map__fd(skeleton_->maps.jit_lists), &pid, &lists, BPF_ANY);
}

void KernelPrograms::set_interpreter(Pid pid, const tg_interpreter& interpreter) {
  if (traces(pid)) bpf_map_update_elem(bpf_map__fd(skeleton_->maps.interpreters), &pid, &interpreter, BPF_ANY);
}

void KernelPrograms::add_python_program(const tg_program_shape& shape, const tg_interpreter& interpreter) {
  bpf_map_update_elem(bpf_map__fd(skeleton_->maps.python_programs), &shape, &interpreter, BPF_NOEXIST);
}

int KernelPrograms::python_probe_fd() const { return bpf_program__fd(skeleton_->progs.python_site_reached); }

int KernelPrograms::probe_sites_fd() const { return bpf_map__fd(skeleton_->maps.probe_sites); }

std::string KernelPrograms::scan() const {
  const Fd iterator(bpf_iter_create(bpf_link__fd(skeleton_->links.scan_tasks)));
  auto records = iterator ? read_to_end(iterator.get()) : std::nullopt;
  if (!records) throw Error(ExitStatus::cannot_trace, "cannot list the running threads: " + reason());
  return std::move(*records);
}

bool KernelPrograms::share_maps_with(bpf_object& other) const {
  const auto& maps = skeleton_->maps;
  return std::ranges::all_of(std::array{maps.traced, maps.events, maps.failures, maps.interpreters, maps.probe_sites},
                             [&](const bpf_map* own) {
                               bpf_map* theirs = bpf_object__find_map_by_name(&other, bpf_map__name(own));
                               return theirs == nullptr || bpf_map__reuse_fd(theirs, bpf_map__fd(own)) == 0;
                             });
}

const tg_settings& KernelPrograms::settings() const { return skeleton_->rodata->settings; }

int KernelPrograms::wakeup_fd() const { return ring_buffer__epoll_fd(rings_); }

void KernelPrograms::tell_the_time() {
  constexpr std::time_t fresh_seconds = 120;
  skeleton_->bss->fresh_since = std::time(nullptr) - fresh_seconds;
}

bool KernelPrograms::drain() {
  std::ranges::for_each(marks_, &RingMark::set);
  // More than the rings hold: a producer that keeps pace with us must not keep us here for ever.
  budget_ = 1 << 19;
  ring_buffer__consume(rings_);
  skeleton_->bss->wakeup_sent = 0;
  tell_the_time();
  return std::ranges::all_of(marks_, &RingMark::is_passed);
}

std::vector<Lost> KernelPrograms::new_losses() {
  constexpr const char* sources[TG_LOSS_KINDS] = {"event-ring", "failure-ring", "untraced-processes", repeated_signals,
                                                  "full-maps"};
  // The programs count for the process first, so the totals that are read here hold nothing that its entry lacks.
  tg_losses totals{};
  std::ranges::copy(skeleton_->bss->losses, totals.counts);
  if (std::ranges::equal(totals.counts, reported_totals_.counts)) return {};
  std::vector<Lost> losses;
  for (std::size_t kind = 0; kind < TG_LOSS_KINDS; kind++) losses.push_back({sources[kind], totals.counts[kind]});
  const int map = bpf_map__fd(skeleton_->maps.losses_by_process);
  std::vector<Pid> ended;
  Pid pid{};
  for (const Pid* last = nullptr; bpf_map_get_next_key(map, last, &pid) == 0; last = &pid) {
    if (!traces(pid)) ended.push_back(pid);
    tg_losses own{};
    if (bpf_map_lookup_elem(map, &pid, &own) != 0) continue;
    const tg_losses before = std::exchange(reported_[pid], own);
    for (std::size_t kind = 0; kind < TG_LOSS_KINDS; kind++) {
      if (own.counts[kind] > before.counts[kind])
        losses[kind].shares.push_back({pid, own.counts[kind] - before.counts[kind]});
    }
  }
  for (const Pid gone : ended) {
    bpf_map_delete_elem(map, &gone);
    reported_.erase(gone);
  }
  reported_totals_ = totals;
  return losses;
}

std::uint32_t KernelPrograms::next_round() { return ++skeleton_->bss->collector_round; }

bool KernelPrograms::may_have_mapped_since(Pid pid, std::uint32_t round) const {
  tg_process process{};
  return bpf_map_lookup_elem(bpf_map__fd(skeleton_->maps.traced), &pid, &process) != 0 ||
         process.mapped_in_round >= round;
}

std::uint64_t KernelPrograms::skipped_runs() const {
  std::uint64_t skipped = 0;
  for_each_loaded(*skeleton_, [&](const bpf_program* program) {
    bpf_prog_info info{};
    __u32 size = sizeof(info);
    if (bpf_obj_get_info_by_fd(bpf_program__fd(program), &info, &size) == 0) skipped += info.recursion_misses;
  });
  return skipped;
}

std::vector<std::string> KernelPrograms::hooks() const {
  std::vector<std::string> names;
  for_each_loaded(*skeleton_,
                  [&](const bpf_program* program) { names.emplace_back(bpf_program__section_name(program)); });
  std::ranges::sort(names);
  names.erase(std::unique(names.begin(), names.end()), names.end());
  return names;
}

}  // namespace tracegpu
