// What the CUDA tests share. They run jobs on NVIDIA's real libraries with no GPU, on doubles of them, or on a GPU.
#pragma once

#include "harness.h"

namespace tracegpu::test {

inline const std::string cuda_jobs = BUILD_DIR "/tests/cuda";
inline const std::string doubles = cuda_jobs + "/doubles";
inline const std::string injected_library = BUILD_DIR "/libtrace-gpu-cupti.so";

bool has_gpu();
Words scenario(const std::string& name);
// One of tests/cuda/cuda_errors.cc, and one of tests/python/torch_double.py.
Words error_job(const std::string& name);
Words torch_double(const std::string& name);
// Two ranks of Open MPI, on a network that has only loopback.
Words mpi_job(const std::string& folder);

// Of the process at this place in `cuda_processes`, live and destroyed.
std::vector<Json> objects_of(const Json& process, const std::string& kind);

class CudaTest : public EndToEnd {
 protected:
  void SetUp() override;
  void TearDown() override;

  // Skips the test if the doubles were not built, for want of NVIDIA's headers.
  static void use_doubles();
  // For this process's children: the jobs, and trace-gpu, which searches as they will.
  static void use_libraries(const std::string& path);
  // As a site's prolog may. trace-gpu's default then has both recorders at work on the same calls.
  static void inject_library();
};

// Of the one incident, the first finding.
void expect_cause(const Traced& traced, const std::string& id);

// What each scenario must show, whichever recorder and driver it ran with.
void expect_stale_stream(const Traced& traced);
void expect_shared_stream(const Traced& traced);
void expect_sticky_error(const Traced& traced);
void expect_exported_handle(const Traced& traced);
void expect_after_fork(const Traced& traced);
void expect_device_pointer(const Traced& traced, int device);

}  // namespace tracegpu::test
