// The tarball's bin/trace-gpu. It starts the program under the loader and the libraries that came with it. It is
// static, so it needs nothing of the host's, and unlike a script it leaves the environment, which the job inherits, as
// it is.
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum { CANNOT_TRACE = 125 };

int main(int argc, char** argv) {
  static char bin[PATH_MAX], libraries[PATH_MAX + 32], loader[PATH_MAX + 64], program[PATH_MAX + 64];
  if (argc < 1 || readlink("/proc/self/exe", bin, sizeof(bin) - 1) <= 0) {
    fputs("trace-gpu: cannot find its own files: mount /proc\n", stderr);
    return CANNOT_TRACE;
  }
  *strrchr(bin, '/') = 0;
  snprintf(libraries, sizeof(libraries), "%s/../lib/trace-gpu", bin);
  snprintf(loader, sizeof(loader), "%s/trace-gpu", libraries);
  snprintf(program, sizeof(program), "%s/program", libraries);

  char* arguments[argc + 4];
  memcpy(arguments, (char*[]){argv[0], "--library-path", libraries, program}, 4 * sizeof(char*));
  memcpy(arguments + 4, argv + 1, argc * sizeof(char*));
  execv(loader, arguments);
  fprintf(stderr, "trace-gpu: cannot run %s (%m): keep the tarball's folders together, and link to bin/trace-gpu\n",
          loader);
  return CANNOT_TRACE;
}
