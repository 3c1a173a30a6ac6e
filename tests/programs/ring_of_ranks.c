// ring_of_ranks RANKS THREADS: a deadlock, in which each rank waits to read what the one before it would write.
#include "cases.h"

#include <fcntl.h>

enum { started = 3 };

int main(int argc, char** argv) {
  char text[16];
  if (argc == 4) {
    for (long i = strtol(argv[2], NULL, 10); i > 1; i--) start_sleeper();
    return write(started, "x", 1) != 1 || read(0, text, 1) != 1;
  }
  const long ranks = argc == 3 ? strtol(argv[1], NULL, 10) : 0;
  int news[2], last[2];
  if (ranks == 0 || pipe2(news, O_CLOEXEC) != 0 || pipe2(last, O_CLOEXEC) != 0) return 2;
  for (int rank = 0, in = last[0]; rank < ranks; rank++) {
    int out[2] = {-1, last[1]};
    if (rank + 1 < ranks && pipe2(out, O_CLOEXEC) != 0) return 2;
    if (fork() == 0) {
      snprintf(text, sizeof(text), "%d", rank);
      setenv("RANK", text, 1);
      setenv("WORLD_SIZE", argv[1], 1);
      dup2(in, 0);
      dup2(out[1], 1);
      dup2(news[1], started);
      execl(argv[0], argv[0], argv[1], argv[2], "rank", NULL);
    }
    close(in);
    close(out[1]);
    in = out[0];
    if (read(news[0], text, 1) != 1) return 2;
  }
  dprintf(1, "stuck\n");
  while (wait(NULL) > 0) continue;
}
