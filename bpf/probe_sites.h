// What the collector tells the programs on uprobes about each probed instruction. Both sides compile this file.
//
// A probe is never on a function's first instruction or on its return for that reason alone, but on a nearby one that
// the kernel can emulate: see capture/arch/probe_points.h. A site says how to get from the registers there to the
// arguments and the result. Registers are named by their index in pt_regs.
#pragma once

#include <linux/types.h>

#include "probes/arch/cpu.h"

enum {
  TG_PROBE_SITES = 8192,
  TG_FIRST_STACK_PLACE = 64,  // the places from here on are on the stack, four bytes apart from its pointer up
  TG_ALWAYS = 16,             // as a condition
  // Each probed file has a serial number, which goes above this many bits of offset in the key of a site.
  TG_SITE_OFFSET_BITS = 40,
  TG_SERIAL_BITS = 16,
};

// A perf event carries no number of ours on Linux 5.10, but the kernel keeps the path that it was given. So the path
// goes on from this with "/." for each set bit of the serial number and "//" for each clear one, lowest first.
#define TG_PROBE_PATH "/proc/self/fd"

// A register plus an offset, or the word in memory at that sum.
struct tg_operand {
  __s32 offset;
  __u8 base;
  __u8 is_in_memory;
};

// The function is sure to return `result` from here, and has written all that it will through its arguments.
struct tg_way_out {
  __u32 exists;
  struct tg_operand result;
  struct tg_operand return_slot;  // where its return address is
};

struct tg_probe_site {
  __u32 row;                      // which function, in the table of the program
  __u32 enters;                   // each call passes here once, as it begins
  __u32 depth;                    // by then it has moved the stack pointer down this far
  __u32 has_frame;                // and has pointed the frame pointer at a copy of its caller's
  __u64 places;                   // where each argument that came in a register is by then, in a byte each
  __u32 has_ways_out;             // every return of the function passes a site that has a way out
  __u32 condition;                // of the jump here, as the CPU numbers them
  struct tg_way_out ways_out[2];  // for when the condition is false, and true
};
