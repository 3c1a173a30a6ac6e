// The uprobe recorder: its BPF object, and the probes on each libcuda and libcudart that a traced process has mapped.
#pragma once

#include <map>
#include <memory>

#include "bpf/cuda_probe_records.h"
#include "capture/captured.h"
#include "capture/uprobes/uprobes.h"

struct cuda_bpf;

namespace tracegpu {

// Probes start out for all pids, which covers every child from its first instruction. Only a process that hits one
// pays for it. As soon as one that we do not record hits a hot one, the hot ones are narrowed to each recorded process.
class CudaProbes {
 public:
  struct Library;

  // Throws an Error. Decoded announcements go to `out`. With no `hot_probes`, no process may be followed.
  CudaProbes(const KernelPrograms& programs, const Features& features, Uprobes& uprobes, bool hot_probes,
             std::vector<Captured>& out);
  ~CudaProbes() = default;
  CudaProbes(const CudaProbes&) = delete;
  CudaProbes& operator=(const CudaProbes&) = delete;

  // Probes the file, unless that is done already, for as long as the result is held. Throws an Error.
  std::shared_ptr<Library> probe(FileInspector& inspector, Fd file, std::uint64_t device);
  // Null unless a file with this inode number is probed.
  std::shared_ptr<Library> find(std::uint64_t inode) const;
  static Time probed_since(const Library& library);
  // Whether the errors of all its calls are seen, through the driver's own log of them.
  static bool has_error_log(const Library& library);
  // Whether its calls are seen to end, apart from those that only queue work.
  static bool sees_results(const Library& library);

  // Records the hot calls of this process from now on. False if they have not been until now.
  bool follow(Pid pid, const std::shared_ptr<Library>& library);
  // Whether that would take a perf event for each hot call, which is too dear for every forked child.
  bool following_is_dear() const;
  void unfollow(Pid pid);
  void narrow();

  int wakeup_fd() const;
  // False if a record that is still being written has kept some of the earlier ones back.
  bool drain();
  std::uint64_t lost() const;

  std::vector<Tid> threads_of(Pid pid) const;
  std::optional<CudaThreadSeen> read_log(Pid pid, Tid tid, bool with_work) const;
  void erase_log(Pid pid, Tid tid) const;
  // Whether the thread is still in a call that it had begun by `time`.
  bool is_in_call_since(Pid pid, Tid tid, Time time) const;

 private:
  struct Followed {
    std::shared_ptr<Library> library;
    ProbedFile::Links links;
  };

  void load(const KernelPrograms& programs, const Features& features, std::uint32_t work_logs);
  ProbedFile::Links attach(const Library& library, bool hot, Pid pid) const;
  void attach_to_one(Pid pid, Followed& followed);
  void decode(std::string_view record);
  void read_work(const tg_cuda_log& log, Tid tid, CudaThreadSeen& seen) const;
  void free_work_log(std::uint32_t number) const;
  bool read_thread(Pid pid, Tid tid, tg_cuda_thread& thread) const;

  std::vector<Captured>& out_;
  const bool wants_results_;
  Uprobes& uprobes_;
  std::shared_ptr<cuda_bpf> skeleton_;
  std::shared_ptr<ring_buffer> ring_;
  std::optional<RingMark> mark_;
  std::vector<std::weak_ptr<Library>> libraries_;
  std::map<Pid, Followed> followed_;
  bool bystander_seen_ = false;
  int budget_ = 0;
  std::uint64_t last_stack_ = std::uint64_t{1} << 48;  // clear of the decoder's ids
};

}  // namespace tracegpu
