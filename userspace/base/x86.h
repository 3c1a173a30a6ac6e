// All that this layer knows of x86-64.
#pragma once

namespace tracegpu::arch {

// Makes every system call that a parser has no use for fail with EPERM. False if the kernel has no seccomp.
bool filter_system_calls(bool opens_files);

}  // namespace tracegpu::arch
