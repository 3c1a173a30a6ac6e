// What the tests must expect differently on each CPU.
#pragma once

#include <string>
#include <vector>

namespace tracegpu::test::cpu {

#ifdef __aarch64__
inline const std::string pause = "ppoll";  // the system call that glibc's pause makes
inline const std::string program_counter = "pc";
inline const std::string store_to_null = "^..1000b9";  // str w, [x, #16]
inline const std::vector<std::string> crash_codes{"SI_TKILL", "BUS_ADRERR", "SYS_SECCOMP", "ILL_ILLOPC", "TRAP_BRKPT"};
inline constexpr bool gives_any_address = true;
#else
inline const std::string pause = "pause";
inline const std::string program_counter = "rip";
inline const std::string store_to_null = "^c7";  // mov $1, (...)
inline const std::vector<std::string> crash_codes{"SI_TKILL",   "BUS_ADRERR", "SYS_SECCOMP",
                                                  "ILL_ILLOPN", "SI_KERNEL",  "FPE_INTDIV"};
inline constexpr bool gives_any_address = false;  // a fault on a non-canonical address has none
#endif

}  // namespace tracegpu::test::cpu
