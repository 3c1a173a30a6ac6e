#include "base/x86.h"

#include <fcntl.h>
#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include <cerrno>
#include <cstddef>
#include <vector>

namespace tracegpu::arch {
namespace {

constexpr unsigned computing[] = {SYS_brk,     SYS_mmap,       SYS_munmap,         SYS_mremap,        SYS_mprotect,
                                  SYS_madvise, SYS_futex,      SYS_getrandom,      SYS_clock_gettime, SYS_setitimer,
                                  SYS_read,    SYS_pread64,    SYS_write,          SYS_recvmsg,       SYS_sendmsg,
                                  SYS_close,   SYS_exit_group, SYS_restart_syscall};
constexpr unsigned reading_files[] = {SYS_fstat,    SYS_stat,   SYS_lstat,  SYS_newfstatat, SYS_statx,       SYS_lseek,
                                      SYS_readlink, SYS_getcwd, SYS_access, SYS_dup,        SYS_memfd_create};

constexpr sock_filter allow = BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);
constexpr sock_filter refuse = BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM);

constexpr sock_filter load(unsigned offset) { return BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offset); }
constexpr sock_filter if_equal(unsigned value) { return BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, value, 0, 1); }
constexpr sock_filter unless_equal(unsigned value) { return BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, value, 1, 0); }
constexpr sock_filter unless_any(unsigned bits) { return BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K, bits, 1, 0); }

}  // namespace

bool filter_system_calls(bool opens_files) {
  std::vector rules{load(offsetof(seccomp_data, arch)), unless_equal(AUDIT_ARCH_X86_64), refuse,
                    load(offsetof(seccomp_data, nr))};
  for (const unsigned call : computing) rules.insert(rules.end(), {if_equal(call), allow});
  if (opens_files) {
    for (const unsigned call : reading_files) rules.insert(rules.end(), {if_equal(call), allow});
    rules.insert(rules.end(), {unless_equal(SYS_openat), refuse, load(offsetof(seccomp_data, args[2])),
                               unless_any(O_ACCMODE | O_CREAT | O_TRUNC), allow});
  }
  rules.push_back(refuse);
  const sock_fprog program{static_cast<unsigned short>(rules.size()), rules.data()};
  return prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0;
}

}  // namespace tracegpu::arch
