// What the tiny programs in this folder share. Each is one edge case, and is named after it.
#pragma once

#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "arch/cpu.h"

// A function that keeps its own frame and name.
#define FRAME __attribute__((noinline, unused)) static

FRAME void write_to(unsigned long address) { *(volatile int*)address = 1; }

static inline void handle(int number, void (*handler)(int), int flags) {
  struct sigaction action = {.sa_handler = handler, .sa_flags = flags};
  sigaction(number, &action, NULL);
}

static inline void use_signal_stack(void) {
  static char memory[1 << 16];
  stack_t stack = {.ss_sp = memory, .ss_size = sizeof(memory)};
  sigaltstack(&stack, NULL);
}

static inline pthread_t start(void* (*function)(void*), void* argument) {
  pthread_t thread;
  if (pthread_create(&thread, NULL, function, argument) != 0) exit(99);
  return thread;
}

static inline void* map_pages(size_t count, int protection) {
  return mmap(NULL, count * getpagesize(), protection, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

// Tells the test that we are ready, and waits for its word.
static inline void wait_for_test(void) {
  char byte;
  if (write(1, "ready\n", 6) != 6 || read(0, &byte, 1) != 1) exit(98);
}

// Until a thread, which publishes its id at `tid`, sleeps in system call `number`.
static inline void wait_until_in(const volatile int* tid, long number) {
  for (long seen = -1; seen != number; sched_yield()) {
    char text[64];
    snprintf(text, sizeof(text), "/proc/%d/syscall", *tid);
    FILE* file = fopen(text, "r");
    if (!file) continue;
    if (fgets(text, sizeof(text), file) && text[0] != 'r') seen = strtol(text, NULL, 10);
    fclose(file);
  }
}

FRAME void* sleep_for_ever(void* tid) {
  if (tid) *(volatile int*)tid = gettid();
  while (pause() < 0) continue;
  return NULL;
}

static inline void start_sleeper(void) {
  volatile int tid = 0;
  start(sleep_for_ever, (void*)&tid);
  wait_until_in(&tid, SYS_pause);
}

// Whether the program's argument names this variant.
#define IS(variant) (strcmp(argv[argc - 1], variant) == 0)
