// The uprobes on one file that holds NCCL, and the logs that they keep.
#pragma once

#include "bpf/nccl_records.h"
#include "capture/uprobes/uprobes.h"
#include "timeline/cuda/nccl.h"

struct nccl_bpf;

namespace tracegpu {

// Each file has a BPF object of its own. Its probes are for all pids, which covers ranks that are forked.
class NcclProbes {
 public:
  // Throws an Error.
  NcclProbes(const KernelPrograms& programs, Uprobes& uprobes, int place, ProbeSites sites);

  std::vector<tg_nccl_key> keys() const;

  struct Reading {
    NcclCommunicator communicator;
    std::uint64_t logged = 0;  // all the calls that have been in its log
    std::uint32_t stage = 0;
  };
  // It has the calls that remain of those from position `calls_from` on.
  std::optional<Reading> read(const tg_nccl_key& key, std::uint64_t calls_from) const;

  void erase(const tg_nccl_key& key) const;
  // Erases what leads to the logs that the process began before `time`.
  void forget(Pid pid, Time time) const;
  std::uint64_t lost() const;

 private:
  void load(const KernelPrograms& programs);

  ProbedFile file_;
  std::shared_ptr<nccl_bpf> skeleton_;
  std::array<ProbedFile::Links, 2> links_;
};

}  // namespace tracegpu
