// Test doubles of libcuda and libcupti, for what the real ones cannot do with no GPU. This is the wire between them.
#pragma once

#include <cupti.h>

extern "C" {

// Returns whether the subscriber was called. `data` has all but the fields that CUPTI itself supplies.
using DoubleHook = bool (*)(CUpti_CallbackId id, const CUpti_CallbackData& data, bool is_launch);

void double_set_hook(DoubleHook hook);
}
