#include "capture/kernel/features.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <linux/capability.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "base/error.h"
#include "base/handles.h"
#include "capture/kernel/kernel_programs.h"
#include "capture/kernel/kernel_types.h"
#include "capture/kernel/mapping_feed.h"

namespace tracegpu {
namespace {

// Only loads: attaching patches kernel text, which is slow to undo. KernelPrograms falls back if that is refused.
bool loads_fentry(int function) {
  if (function < 0) return false;
  const std::array<bpf_insn, 2> return_zero{{{.code = BPF_ALU64 | BPF_MOV | BPF_K}, {.code = BPF_JMP | BPF_EXIT}}};
  bpf_prog_load_opts options{};
  options.sz = sizeof(options);
  options.expected_attach_type = BPF_TRACE_FENTRY;
  options.attach_btf_id = function;
  return bool(
      Fd(bpf_prog_load(BPF_PROG_TYPE_TRACING, "probe", "GPL", return_zero.data(), return_zero.size(), &options)));
}

}  // namespace

std::vector<std::string> feature_names() {
  return {"fentry",       "mmap-lock",    "exit-memory",   "find-vma",     "mapping-records", "socket-tracepoints",
          "socket-fexit", "uprobe-multi", "return-probes", "direct-reads", "map-allocator",   "pidfd-getfd",
          "call-fexit"};
}

bool Features::has_privileges() {
  __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
  std::array<__user_cap_data_struct, 2> sets{};
  syscall(SYS_capget, &header, sets.data());
  const auto holds = [&](int capability) { return (sets[capability / 32].effective >> (capability % 32) & 1) != 0; };
  return holds(CAP_SYS_ADMIN) || (holds(CAP_BPF) && holds(CAP_PERFMON));
}

void Features::require_privileges() {
  if (has_privileges()) return;
  throw Error(
      ExitStatus::cannot_trace,
      "tracing needs root or CAP_BPF and CAP_PERFMON: run it with sudo. Without sudo, on a host that runs the "
      "agent, just run your job: `trace-gpu list` shows how it failed, and `trace-gpu snapshot -p PID` why it hangs");
}

Features Features::probe(const std::vector<std::string>& without) {
  require_privileges();
  if (read_file("/sys/kernel/security/lockdown").value_or("").find("[confidentiality]") != std::string::npos) {
    throw Error(
        ExitStatus::cannot_trace,
        "the kernel's lockdown is set to confidentiality, which keeps BPF programs from reading its memory: boot "
        "with lockdown=integrity");
  }
  prepare_libbpf();
  const KernelTypes kernel;
  if (kernel.function("bpf_ringbuf_reserve") < 0) {
    throw Error(ExitStatus::cannot_trace, "this kernel has no BPF ring buffer: use Linux 5.10 or later");
  }
  Features features;
  features.set(Feature::fentry, loads_fentry(kernel.function("do_exit")));
  features.set(Feature::mmap_lock, kernel.tracepoint_arguments("mmap_lock_acquire_returned") >= 0);
  // The change that gave it a second argument also moved it ahead of the release of the address space.
  features.set(Feature::exit_memory, kernel.tracepoint_arguments("sched_process_exit") >= 2);
  features.set(Feature::direct_reads, kernel.function("bpf_rdonly_cast") >= 0);
  // Before Linux 6.1, a tracing program whose map allocates on demand makes the kernel warn.
  features.set(Feature::map_allocator, kernel.structure("bpf_mem_alloc") >= 0);
  // RHEL 8 has fentry and lacks this call.
  features.set(Feature::pidfd_getfd, kernel.function(TG_SYSCALL_PREFIX "pidfd_getfd") >= 0);
  features.set(Feature::find_vma, kernel.function("bpf_find_vma") >= 0);
  features.set(Feature::socket_tracepoints, kernel.tracepoint_arguments("sock_send_length") >= 0);
  // Before this type came, in 5.10.28, detaching fexit from a function that was asleep could crash the kernel.
  features.set(Feature::socket_fexit,
               kernel.structure("bpf_tramp_image") >= 0 && kernel.function("unix_stream_recvmsg") >= 0);
  features.set(Feature::call_fexit, features.has(Feature::fentry) && kernel.structure("bpf_tramp_image") >= 0);
  features.set(Feature::mapping_records, MappingFeed::available());
  features.set(Feature::uprobe_multi, true);
  features.set(Feature::return_probes, true);

  const auto names = feature_names();
  for (std::size_t i = 0; i < names.size(); i++) {
    if (std::ranges::count(without, names[i]) > 0) features.present_[i] = false;
  }
  return features;
}

Features::DescriptorRoute Features::descriptor_route() const {
  if (has(Feature::socket_tracepoints)) return DescriptorRoute::socket_tracepoints;
  return has(Feature::fentry) && has(Feature::socket_fexit) ? DescriptorRoute::fexit : DescriptorRoute::syscall_exits;
}

std::vector<Features::Capability> Features::capabilities() const {
  constexpr const char* descriptor_routes[] = {"the socket tracepoints", "fexit",
                                               "sys_exit, which slows every system call on the host"};
  const bool every_exit = descriptor_route() == DescriptorRoute::syscall_exits;
  const auto route = [&](std::initializer_list<std::pair<Feature, const char*>> choices) -> std::string {
    const auto* first = std::ranges::find_if(choices, [&](const auto& choice) { return has(choice.first); });
    return first == choices.end() ? "" : first->second;
  };
  return {
      {"mappings", route({{Feature::mapping_records, "perf mapping records"}}),
       "code loaded during the trace gets no names or stacks; allow perf_event_open, which needs CAP_SYS_ADMIN where "
       "kernel.perf_event_paranoid is above 2"},
      {"unmappings", route({{Feature::fentry, "fentry"}, {Feature::mmap_lock, "the mmap_lock tracepoint"}}),
       "munmap is not seen, so freed memory is not recognized; needs fentry or Linux 5.11"},
      {"descriptors", descriptor_routes[static_cast<std::size_t>(descriptor_route())], ""},
      {"pidfd-getfd",
       !has(Feature::pidfd_getfd) && has(Feature::fentry) ? "nothing, since this kernel has no such call"
       : every_exit                                       ? "sys_exit"
                                                          : route({{Feature::fentry, "fexit"}}),
       "descriptors taken with pidfd_getfd are not seen; needs fentry"},
      {"failed-calls", sees_calls_through_fexit() ? "fexit" : "sys_exit, which every system call on the host passes",
       ""},
      {"kernel-reads", has(Feature::direct_reads) ? "direct loads" : "helper calls, which cost more", ""},
      {"exit-in-handler", route({{Feature::exit_memory, "the exit tracepoint"}, {Feature::fentry, "fentry"}}),
       "a fault whose handler calls _exit gets no stack; needs fentry or Linux 6.16"},
      {"fault-mapping", route({{Feature::find_vma, "bpf_find_vma"}}),
       "a fault address is looked up in recorded mappings only, which miss what mremap moved; needs Linux 5.17"},
  };
}

std::vector<MissingFeature> Features::missing() const {
  std::vector<MissingFeature> missing;
  for (const Capability& capability : capabilities()) {
    if (capability.route.empty()) missing.push_back({capability.name, capability.lacking});
  }
  return missing;
}

}  // namespace tracegpu
