// What the uprobes on libcuda share with the collector.
#pragma once

#include "probes/cuda_records.h"
#include "records.h"

enum {
  TG_CUDA_THREADS = 2048,
  TG_CUDA_RING_SIZE = 4 << 20,
};

// How the driver's message about a failed call begins. The name of the export follows.
#define TG_CUDA_ERROR_FORMAT "Returning %d (%s) from "

enum tg_cuda_record_kind {
  TG_CUDA_PLAIN = 1,  // the record ends after `call`
  TG_CUDA_NAMED,      // after `text`
  TG_CUDA_WITH_STACK,
  TG_CUDA_STICKY_LOG,  // a tg_cuda_thread
  TG_CUDA_WAKEUP,      // only a header
};

struct tg_cuda_record {
  struct tg_header header;
  struct tg_cuda_call call;
  union {
    char text[TG_CUDA_TEXT_SIZE];
    struct tg_short_stack stack;
  };
};

struct tg_cuda_thread_key {
  __u32 pid;
  __u32 tid;
};

struct tg_cuda_thread {
  struct tg_header header;  // set when it is written to the ring
  __u64 program;            // changes at each exec
  __u64 return_slot;        // where the open call's return address belongs on the stack
  __u64 stack_credit;
  __u64 text_asked_at;            // when it last asked for the text of an error
  struct tg_registers registers;  // of the caller of the open call, or of a function that reports an error
  struct tg_cuda_log log;
};

struct tg_cuda_settings {
  struct tg_cuda_recipe recipes[TG_CUDA_MAX_ROWS];
};
