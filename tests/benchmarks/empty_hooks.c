// empty_hooks TRACEPOINT...: attaches a program that only returns to each, until it is killed. No tracer that uses
// these tracepoints can cost less.
#include <bpf/bpf.h>
#include <bpf/btf.h>
#include <stdio.h>
#include <unistd.h>

int main(int argc, char** argv) {
  const struct btf* kernel = btf__load_vmlinux_btf();
  const struct bpf_insn return_zero[] = {{.code = BPF_ALU64 | BPF_MOV | BPF_K}, {.code = BPF_JMP | BPF_EXIT}};
  for (int i = 1; i < argc && kernel; i++) {
    char type[128];
    snprintf(type, sizeof(type), "btf_trace_%s", argv[i]);
    struct bpf_prog_load_opts options = {.sz = sizeof(options),
                                         .expected_attach_type = BPF_TRACE_RAW_TP,
                                         .attach_btf_id = btf__find_by_name_kind(kernel, type, BTF_KIND_TYPEDEF)};
    const int program = bpf_prog_load(BPF_PROG_TYPE_TRACING, "empty", "GPL", return_zero, 2, &options);
    if (program >= 0 && bpf_raw_tracepoint_open(NULL, program) >= 0) continue;
    perror(argv[i]);
    return 1;
  }
  fputs("attached\n", stderr);
  return pause();
}
