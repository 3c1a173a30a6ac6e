// glibc 2.34 moved these functions into libc, and gave each a new version with the same behaviour. Asking for the first
// version lets the library load into a job on an older distribution than the one that built it.
#pragma once

#include "probes/arch/cpu.h"

#define TG_FIRST_VERSION(function) __asm__(".symver " #function "," #function "@" TG_FIRST_GLIBC)

TG_FIRST_VERSION(dlclose);
TG_FIRST_VERSION(dlerror);
TG_FIRST_VERSION(dlopen);
TG_FIRST_VERSION(dlsym);
TG_FIRST_VERSION(pthread_getspecific);
TG_FIRST_VERSION(pthread_key_create);
TG_FIRST_VERSION(pthread_setspecific);
