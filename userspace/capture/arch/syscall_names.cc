#include <fmt/core.h>
#include <sys/syscall.h>

#include "capture/arch/cpu.h"

namespace tracegpu::arch {

std::string syscall_name(std::int64_t number) {
  switch (number) {
#include "syscall_names.inc"
    default:
      return number < 0 ? std::string() : fmt::format("syscall {}", number);
  }
}

}  // namespace tracegpu::arch
