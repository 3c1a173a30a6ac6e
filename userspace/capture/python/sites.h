// Finds the functions of an interpreter that are probed, also in a stripped file.
#pragma once

#include "capture/uprobes/sites.h"

namespace tracegpu {

// Their rows are of tg_python_site.
ProbeSites find_python_sites(const ElfFile& file);

}  // namespace tracegpu
