// Finds the copies of libcuda and libcudart that traced processes map, and has them probed.
#pragma once

#include "capture/cuda/options.h"
#include "capture/cuda/probes.h"

namespace tracegpu {

bool is_cuda_driver(const Mapping& mapping);
bool is_cuda_runtime(const Mapping& mapping);
bool is_cupti_segment(const Mapping& mapping);

// Part of CudaCapture. Nothing is loaded until a library is found, and no failure here ends the trace.
class CudaLibraryFinder {
 public:
  struct Found {
    std::shared_ptr<CudaProbes::Library> library;  // it stays probed while this is held
    std::string failure;                           // why it is not probed
  };

  // `wakeups` is the collector's epoll set, and `pending` its events that are not yet in order.
  CudaLibraryFinder(const CudaOptions& options, const KernelPrograms& programs, const Features& features,
                    FileInspector& inspector, Uprobes& uprobes, int wakeups, std::vector<Captured>& pending);

  // Null until a library has been found.
  CudaProbes* probes() const { return probes_.get(); }
  bool has_met_any() const { return has_met_any_; }

  // Probes a library as soon as its mapping is read, and holds it until `take` is called in the mapping's turn.
  void discover(const Captured& captured, const Mapping& mapping);
  Found take(const Captured& captured, const Mapping& mapping);
  void forget(Pid pid);
  // The injected library's shared memory, open for reading.
  Fd open_segment(const Captured& captured, Range range);

 private:
  Found probe(Fd file, std::uint64_t inode, std::uint64_t device);
  Fd find_mapped(const Captured& captured, Range range);
  Fd find_library(const Captured& captured, const Mapping& mapping);

  const CudaOptions& options_;
  const KernelPrograms& programs_;
  const Features& features_;
  FileInspector& inspector_;
  Uprobes& uprobes_;
  const int wakeups_;
  std::vector<Captured>& pending_;
  std::unique_ptr<CudaProbes> probes_;
  std::string probes_failure_;
  bool has_met_any_ = false;
  Found launched_;
  std::map<std::pair<Pid, std::uint64_t>, Found> discovered_;  // by inode
};

}  // namespace tracegpu
