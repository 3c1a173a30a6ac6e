// How CUDA is to be recorded, and what a launch must arrange for that.
#pragma once

#include <string>
#include <vector>

#include "capture/kernel/features.h"

namespace tracegpu {

enum class CudaMode { automatic, cupti, uprobes, off };

struct CudaOptions {
  CudaMode mode = CudaMode::automatic;
  bool hot_probes = true;        // on launches, copies and events
  bool xids_from_start = false;  // and not only once some process has loaded the driver
  // The rest is for a job that we launch.
  std::string library;  // the libcuda that it will load, if there is one
  std::string socket;   // on which its injected library will call
  std::string why_no_cupti = "the job was not started with the injected library";
};

// The injected library that was built or installed with this program, or empty.
std::string injected_library();

// For `doctor`.
std::vector<Features::Capability> cuda_capabilities();

// Fills in `options`, and adds the variables of the injected library to `environment` if that was asked for, by
// --cuda cupti or in the environment. Throws if it cannot be had.
void prepare_cuda_launch(CudaOptions& options, const std::string& program, std::vector<std::string>& environment);

// For --gpu-dumps: adds the variables that have the driver write a light core dump and carry on. If that would change
// how the job ends, or override the user, it adds none and returns why.
std::string ask_for_gpu_dumps(const std::string& program, std::vector<std::string>& environment);

}  // namespace tracegpu
