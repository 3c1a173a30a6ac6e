// Chooses a CUDA recorder for each process, and reads threads' logs when they are needed.
#pragma once

#include <unordered_map>

#include "capture/cuda/cupti_segment.h"
#include "capture/cuda/library_finder.h"
#include "capture/cuda/nccl_capture.h"
#include "capture/cuda/segment_socket.h"
#include "capture/cuda/xid_log.h"

namespace tracegpu {

// Part of the collector. Nothing is loaded until a libcuda is found, and no failure here ends the trace: it becomes
// the reason, in the report, why a process has no recorder.
class CudaCapture {
 public:
  // `wakeups` is the collector's epoll set, and `pending` its events that are not yet in order.
  CudaCapture(CudaOptions options, const KernelPrograms& programs, const Features& features, FileInspector& inspector,
              Uprobes& uprobes, int wakeups, std::vector<Captured>& pending);

  // Takes on the libraries and segments among the pending mappings, and adds what the recorders have announced.
  // False if a record that is still being written has kept some of the earlier ones back, or is about to be written.
  bool drain(Time now, bool last = false);
  // Takes events in time order, and adds to `events` those that belong just before. False for one to leave out.
  bool observe(Captured& captured, std::vector<Event>& events);
  // Adds what NCCL's communicators have done, once a second. `time` is no earlier than any event that was observed.
  void look(Time time, std::vector<Event>& events);
  // Adds the logs of the threads and communicators of the processes that are still running, and the GPU's backlog.
  void finish(std::vector<Event>& events);
  Lost take_losses();
  std::uint64_t nccl_calls(Pid pid) const { return nccl_.calls_of(pid); }

 private:
  struct Injected {
    std::unique_ptr<CuptiSegment> segment;
    Time found;
    bool overrun = false;
    bool handed_to_uprobes = false;  // after CUPTI has stopped
  };

  struct KnownThread {
    Tid tid{};
    Time started;
  };

  struct Job {
    bool contained = false;                  // in a pid namespace of its own, so its tids are not ours
    std::map<Address, KnownThread> threads;  // by thread pointer, if it is contained
    std::set<Tid> living;                    // its threads whose logs are still to be read
    std::string path;                        // of its libcuda
    CudaLibraryFinder::Found driver;
    Address driver_code{};
    bool was_probed = false;  // its libcuda, which it may have unloaded since
    std::map<Address, std::shared_ptr<CudaProbes::Library>>
        runtimes;                   // its copies of libcudart, by where their code is
    std::string why_no_cupti;       // as its injected library, or its parent's, has said
    std::vector<std::string> gaps;  // in what uprobes have seen
    bool follow_at_first_call = false;
    std::optional<CudaRecorder> told;
    std::optional<Address> work_read_in;  // the context of the sticky error at which all work logs were last read
    Time work_read_at;
  };

  CudaProbes* probes() const { return libraries_.probes(); }
  void discover(const Captured& captured, const Mapping& mapping);
  bool drain_probes();
  void on_driver_mapped(Job& job, const Captured& captured, const Mapping& mapping);
  void release_unloaded(Pid pid, Job& job, Range gone);
  void on_fork(const Event& event, const Forked& forked);
  void follow(Pid pid, Job& job, Time since);
  void end_thread(Pid pid, Job& job, Tid tid, Time time, std::vector<Event>& events);
  void end_program(Pid pid, Time time);
  void tell_recorder(Pid pid, Job& job, Time time, std::vector<Event>& events);

  // These are in capture_injected.cc.
  void adopt(Pid pid, int fd, Time found);
  CuptiSegment* subscribed_segment(Pid pid, Time time) const;
  void receive_segments();
  void drain_segments();
  void on_cupti_stopped(Pid pid);
  bool awaits_a_stack(Time now) const;
  static Tid our_tid(const Captured& captured, const Job& job);
  bool admit(Captured& captured, const Job& job);
  void borrow_stack(CudaCall& call) const;

  // These are in capture_logs.cc.
  const CuptiSegment* segment_with_logs(Pid pid, const Job& job, Time time) const;
  // `only` is 0 for every living thread. Work logs are large, and are read only at a sticky error.
  void add_logs(Pid pid, const Job& job, Tid only, Time time, std::vector<Event>& events, bool with_work = false);
  void add_backlog(Pid pid, const Job& job, Time time, std::vector<Event>& events);
  void add_backlogs(const std::set<Pid>& pids, Time time, std::vector<Event>& events);

  const CudaOptions options_;
  const KernelPrograms& programs_;
  std::vector<Captured>& pending_;
  CudaLibraryFinder libraries_;
  std::optional<SegmentSocket> socket_;
  // A process can start and end between our reading of the ring and of the socket, so these get one more round.
  std::vector<SegmentSocket::Arrival> unknown_senders_;
  std::multimap<Pid, Injected> injected_;
  std::optional<XidLog> xids_;
  NcclCapture nccl_;
  std::unordered_map<Pid, Job> jobs_;
  // Lifecycle probes stay beside CUPTI, which has no stacks. These are theirs, by thread and time of return.
  std::map<std::pair<Tid, Time>, CudaCall> with_stacks_;
  Time observed_;
  std::uint64_t lost_in_segments_ = 0;
  std::vector<Lost::Share> loss_shares_;
};

}  // namespace tracegpu
