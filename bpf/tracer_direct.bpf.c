// The same object, for kernels that let it read their memory directly.
#define TG_DIRECT_READS
#include "tracer.bpf.c"
