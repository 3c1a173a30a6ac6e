// The chain leaves the job: for a server, a file, the kernel, the GPU or somebody else's process.
//
// [waits-for-peer] The chain of waits ends at a network connection.
// [waits-for-file] It ends at a file, such as a FIFO that nobody opens.
// [waits-in-kernel] It ends inside the kernel, as on a hung mount.
// [waits-for-outsider] It ends at a process outside the job.
// [waits-for-gpu] It ends at the GPU. This is a symptom.
#include <fmt/format.h>

#include "diagnose/hang_evidence.h"
#include "diagnose/rule_list.h"
#include "phrases/calls.h"
#include "timeline/cuda/collectives.h"
#include "timeline/cuda/kernel_name.h"

namespace tracegpu::rules {

Verdict waits_outside(const Case& it) {
  struct Account {
    Obstacle obstacle;
    const char* id;
    const char* advice;
  };
  constexpr Account accounts[] = {
      {Obstacle::peer, "waits-for-peer",
       "check that peer and the network path to it, and give the connection a timeout."},
      {Obstacle::fifo, "waits-for-file",
       "start whatever should open the other end, or open the file without blocking."},
      {Obstacle::kernel, "waits-in-kernel", "check the filesystem or the device that it waits for. dmesg may name it."},
      {Obstacle::outsider, "waits-for-outsider", "find out what the other side is doing, or give this wait a timeout."},
      {Obstacle::gpu, "waits-for-gpu",
       "look for a kernel that does not end, or a collective that another rank has not launched. Check dmesg for an "
       "Xid."}};
  const Hang& hang = hang_of(it);
  const auto* account =
      std::ranges::find_if(accounts, [&](const Account& each) { return ends_at(hang, each.obstacle); });
  if (account == std::end(accounts)) return std::nullopt;
  Finding finding = finding_on_chain(it, account->id, end_of_chain(hang), account->advice);
  // That the GPU is not done says nothing of why.
  finding.symptom = account->obstacle == Obstacle::gpu;
  if (const CudaStreamBacklog* stream = oldest_unfinished_launch(it.process, hang.end().look->time);
      finding.symptom && stream != nullptr && stream->oldest) {
    const CudaCall& launch = *stream->oldest;
    finding.evidence.emplace_back(
        Citation{it.process.pid(), launch.tid, launch.began},
        fmt::format("Its oldest launch that is not known to have finished is {}{}.",
                    launch.kernel.empty() ? launch.name : kernel_name(launch.kernel),
                    stream->launches > 1 ? fmt::format(", the first of {} on that stream", stream->launches) : ""));
  }
  if (const auto& mount = hang.end().thread->mount; mount && account->obstacle == Obstacle::kernel) {
    finding.summary += ", on " + describe(*mount);
    finding.blame = Blame::storage;
  }
  if (const auto& kernel = hang.end().thread->kernel_stack; account->obstacle == Obstacle::kernel && !kernel.empty())
    finding.evidence.emplace_back(fmt::format("In the kernel it is in {}.", fmt::join(kernel, ", under ")));
  return finding;
}

}  // namespace tracegpu::rules
