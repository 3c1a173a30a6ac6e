// host_load THREADS PROCESSES RATE EXEC_EVERY: keeps THREADS threads asleep while a child starts PROCESSES short
// processes, RATE a second or with 0 as fast as it can. One in EXEC_EVERY runs a program, and the middle one crashes.
#include <time.h>

#include "../programs/cases.h"

FRAME void crash_amid_the_churn(void) {
  start_sleeper();
  write_to(0x18);
}

static void churn(long processes, long rate, long exec_every) {
  struct timespec next;
  clock_gettime(CLOCK_MONOTONIC, &next);
  for (long i = 0; i < processes; i++) {
    if (fork() == 0) {
      if (i == processes / 2) crash_amid_the_churn();
      if (i % exec_every == 0) execl("/bin/true", "true", NULL);
      _exit(0);
    }
    wait(NULL);
    if (rate == 0) continue;
    next.tv_nsec += 1000000000 / rate;
    next.tv_sec += next.tv_nsec / 1000000000;
    next.tv_nsec %= 1000000000;
    clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &next, NULL);
  }
}

int main(int argc, char** argv) {
  if (argc != 5) return 2;
  if (fork() == 0) {
    wait_for_test();
    churn(strtol(argv[2], NULL, 10), strtol(argv[3], NULL, 10), strtol(argv[4], NULL, 10));
    return 0;
  }
  pthread_attr_t small;
  pthread_attr_init(&small);
  pthread_attr_setstacksize(&small, 64 << 10);
  for (long left = strtol(argv[1], NULL, 10); left > 0; left--) {
    pthread_t thread;
    if (pthread_create(&thread, &small, sleep_for_ever, NULL) != 0) return 99;
  }
  if (write(1, "ready\n", 6) != 6) return 98;
  wait(NULL);
}
