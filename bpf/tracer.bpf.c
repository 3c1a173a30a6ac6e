// The main BPF object. Each subject is a header of its own.
#include "calls.h"
#include "descriptors.h"
#include "exceptions.h"
#include "fault_mapping.h"
#include "last_words.h"
#include "memory.h"
#include "signals.h"
#include "tasks.h"

// The kernel lends its tracing helpers only to programs under a GPL-compatible licence.
char LICENSE[] SEC("license") = "Dual MIT/GPL";
