// What the BPF objects that run on uprobes have in common.
#pragma once

#include "capture/kernel/kernel_programs.h"
#include "capture/kernel/kernel_types.h"

struct bpf_object_skeleton;

namespace tracegpu {

// Throws an Error that says that the kernel refused the programs, unless the step was `done`.
void require_of_kernel(bool done);

// Loads an object that traces the same processes as `programs`. Throws an Error.
void load_uprobe_programs(bpf_object_skeleton& skeleton, const RelocationTypes& relocations,
                          const KernelPrograms& programs);

}  // namespace tracegpu
