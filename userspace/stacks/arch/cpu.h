// All that the unwinder knows of the CPU that it runs on. Each file that this chooses from defines the same names.
#pragma once

#ifdef __aarch64__
#include "stacks/arch/arm64.h"
#else
#include "stacks/arch/x86.h"
#endif
