// Dies of the signal that its argument names.
#include "cases.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>

FRAME void forbid_everything(void) {
  struct sock_filter rule = BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_TRAP);
  struct sock_fprog filter = {1, &rule};
  prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
  prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter);
}

FRAME void die_of(const char* name) {
  if (!strcmp(name, "SIGABRT")) abort();
  if (!strcmp(name, "SIGILL")) ILLEGAL_INSTRUCTION();
  if (!strcmp(name, "SIGTRAP")) BREAKPOINT();
  if (!strcmp(name, "SIGFPE")) DIVIDE_BY_ZERO();
  if (!strcmp(name, "SIGBUS")) write_to((long)mmap(NULL, 4096, PROT_WRITE, MAP_SHARED, memfd_create("empty", 0), 0));
  if (!strcmp(name, "SIGSYS")) forbid_everything();
  getppid();
}

int main(int argc, char** argv) { die_of(argv[argc - 1]); }
