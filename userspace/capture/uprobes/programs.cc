#include "capture/uprobes/programs.h"

#include <bpf/libbpf.h>
#include <fmt/core.h>

#include "base/error.h"
#include "bpf/records.h"
#include "capture/uprobes/links.h"

namespace tracegpu {

void require_of_kernel(bool done) {
  if (done) return;
  throw Error(ExitStatus::cannot_trace,
              fmt::format("the kernel refused the BPF programs ({}): set TRACE_GPU_DEBUG=1 to see why", reason()));
}

void load_uprobe_programs(bpf_object_skeleton& skeleton, const RelocationTypes& relocations,
                          const KernelPrograms& programs) {
  bpf_program* program = nullptr;
  bpf_object__for_each_program(program, *skeleton.obj) {
    if (programs.uses_uprobe_multi())
      bpf_program__set_expected_attach_type(program, static_cast<bpf_attach_type>(uprobe_multi_attach_type));
  }
  relocations.fill(KernelTypes(), **skeleton.obj);
  require_of_kernel(programs.share_maps_with(**skeleton.obj));
  require_of_kernel(bpf_object__load_skeleton(&skeleton) == 0);
}

}  // namespace tracegpu
