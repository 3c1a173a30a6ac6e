// A GPU ran out of memory. Its message cannot say who else held some.
// [gpu-out-of-memory] A GPU ran out of memory. The finding names the other processes that held some.
// [allocation-failed] CUDA could not allocate pinned memory, which is the host's.
#include <fmt/format.h>

#include "diagnose/abort_evidence.h"
#include "diagnose/rule_list.h"
#include "incidents/endings/complaint.h"
#include "phrases/threads.h"
#include "timeline/cuda/codes.h"

namespace tracegpu::rules {
namespace {

// The last call that the driver refused for lack of memory, if that was just before the incident.
const CudaCall* refused_allocation(const Case& it) {
  const CudaCall* last = nullptr;
  for (const CudaCall& call : it.process.cuda.failures) {
    if (call.result == cuda_out_of_memory && call.began <= it.incident.time && it.incident.time - call.began < 2s)
      last = &call;
  }
  return last;
}

bool has_loaded_gpu_driver(const Process& process) {
  return process.cuda.used() || std::ranges::any_of(process.memory.content().mappings, [](const auto& entry) {
           return module_is(Role::gpu_driver, base_name(entry.second.path));
         });
}

std::uint64_t held_on(const GpuMemory& gpu, Pid pid) {
  const auto found = std::ranges::find(gpu.users, pid, &GpuUser::pid);
  return found != gpu.users.end() ? found->memory : 0;
}

// The fullest of those that the process was using. One that could not even make a context is listed on none.
const GpuMemory* exhausted_gpu(const GpuCensus& census, Pid pid) {
  const GpuMemory* fullest = nullptr;
  for (const GpuMemory& gpu : census.gpus) {
    const bool may_be_its = census.gpus.size() == 1 || std::ranges::count(gpu.users, pid, &GpuUser::pid) > 0;
    if (may_be_its && (fullest == nullptr || gpu.free < fullest->free)) fullest = &gpu;
  }
  return fullest;
}

struct GpuHolders {
  std::vector<const GpuUser*> users;  // the largest first
  std::uint64_t memory = 0;

  void add(const GpuUser& user) {
    users.insert(std::ranges::upper_bound(users, user.memory, std::greater(), &GpuUser::memory), &user);
    memory += user.memory;
  }
};

// A trace of one rank does not hold the others, which start at about the same time.
bool is_of_this_job(const Case& it, const GpuUser& user, Time time) {
  return it.timeline.process(user.pid, time) != nullptr ||
         (!user.of_other_user && user.rank && it.process.program.rank && user.started &&
          std::chrono::abs(*user.started - it.process.key.started) < 20s && user.rank != it.process.program.rank);
}

std::string name_of_gpu_user(const GpuUser& user) {
  if (user.name.empty()) return user.of_other_user ? "another user's process" : "a process that could not be seen";
  return process_name(user.name, user.pid) + (user.of_other_user ? " of another user" : "");
}

void list_gpu_users(const Case& it, const GpuHolders& holders, bool of_job, Finding& finding) {
  constexpr std::size_t most_named = 4;
  for (const GpuUser* user : std::span(holders.users).first(std::min(holders.users.size(), most_named))) {
    const bool is_older = !of_job && user->started && *user->started + 1s < it.process.key.started;
    finding.evidence.emplace_back(
        fmt::format("{} was held by {}{}{}.", format_size(user->memory), name_of_gpu_user(*user),
                    of_job && user->rank ? fmt::format(", which is rank {} of this job", *user->rank)
                    : of_job             ? ", of this job"
                                         : "",
                    is_older ? fmt::format(", which had started {} before this process",
                                           format_duration(it.process.key.started - *user->started))
                             : ""));
  }
  if (holders.users.size() > most_named)
    finding.evidence.emplace_back(fmt::format("{} more such held less each.", holders.users.size() - most_named));
}

void add_gpu_holders(const Case& it, const GpuCensus& census, const GpuMemory& gpu, Finding& finding) {
  GpuHolders outsiders, siblings;
  std::size_t ranks = 0, strays = 0;  // a stray has most of its memory on another GPU
  for (const GpuUser& user : gpu.users) {
    if (user.pid == it.process.pid()) continue;
    const bool of_job = is_of_this_job(it, user, census.time);
    (of_job ? siblings : outsiders).add(user);
    if (!of_job || !user.rank || user.rank == it.process.program.rank) continue;
    ranks++;
    strays +=
        std::ranges::any_of(census.gpus, [&](const GpuMemory& other) { return held_on(other, user.pid) > user.memory; })
            ? 1
            : 0;
  }
  const std::uint64_t own = held_on(gpu, it.process.pid());
  finding.evidence.emplace_back(
      Citation{it.process.pid(), {}, census.time},
      fmt::format("GPU {} ({}) had {} of {} free.{}{}", gpu.index, gpu.pci_address, format_size(gpu.free),
                  format_size(gpu.total), own > 0 ? fmt::format(" This process held {}.", format_size(own)) : "",
                  own > 0 && gpu.users.size() == 1 ? " No other process held any." : ""));
  list_gpu_users(it, outsiders, false, finding);
  list_gpu_users(it, siblings, true, finding);

  const auto share = [&](const GpuHolders& holders) {
    return fmt::format("GPU {} ran out of memory while {} of its {} was held by ", gpu.index,
                       format_size(holders.memory), format_size(gpu.total));
  };
  const bool has_idle_gpu = std::ranges::any_of(census.gpus, [](const GpuMemory& each) { return each.users.empty(); });
  if (outsiders.memory >= gpu.total / 10 && outsiders.memory >= siblings.memory) {
    finding.summary = share(outsiders) +
                      (outsiders.users.size() == 1 ? name_of_gpu_user(*outsiders.users[0])
                                                   : fmt::format("{} processes", outsiders.users.size())) +
                      ", outside this job";
    finding.advice = "run on a GPU that is free. If what holds this one is left from an earlier job of yours, end it.";
    // With a smaller neighbour, the job might not have fitted alone either.
    finding.action = outsiders.memory >= gpu.total / 2 ? Action::retry_elsewhere : Action::unknown;
  } else if (ranks > 0 && (strays == ranks || has_idle_gpu) && siblings.memory >= gpu.total / 50) {
    finding.summary = share(siblings) + count_of(ranks, "other rank") +
                      (strays == ranks ? " whose own GPU is another" : ", though another GPU was idle");
    finding.advice =
        "have each rank choose its GPU before it first uses CUDA, as with torch.cuda.set_device(local_rank), and give "
        "torch.load a map_location.";
    finding.blame = Blame::job;
  }
}

}  // namespace

Verdict gpu_out_of_memory(const Case& it) {
  const CudaCall* refused = refused_allocation(it);
  const KnownFailure* row = it.known ? it.known->row : nullptr;
  const bool says_so = row != nullptr && row->short_of == Resource::gpu_memory;
  Finding finding;
  if (says_so) {
    // Where only the exception's type is known, it can as well be the host that has run out of something.
    if (row->text.empty() && (!has_loaded_gpu_driver(it.process) || it.failed_call != nullptr)) return std::nullopt;
    if (row->confidence != Confidence::observed && !it.process.cuda.sticky_errors.empty()) return std::nullopt;
    finding = finding_of(it, *it.known);
  } else {
    // A job can recover from a refusal, so its last words must at least be about memory or a GPU library.
    const bool fits = row != nullptr ? row->short_of == Resource::memory && refused != nullptr &&
                                           refused->kind == CudaKind::device_memory
                                     : is_known_as(Role::gpu_error, words_of(it.incident));
    if (refused == nullptr || !fits) return std::nullopt;
    finding = {.id = "gpu-out-of-memory",
               .confidence = Confidence::likely,
               .summary = "the GPU ran out of memory",
               .evidence = surroundings_of(it, it.last_words),
               .advice = "use a smaller batch or model.",
               .action = Action::fix};
  }
  finding.explains.emplace_back("allocation-failed");
  if (refused != nullptr) {
    finding.evidence.push_back(
        Evidence(citation_of(it.process, *refused),
                 fmt::format("{}{}, {}.", describe_failure(*refused),
                             refused->size > 0 ? " for " + format_size(refused->size) : "", it.ago(refused->began))));
  }
  // CUDA has one error for both kinds of memory.
  if (refused != nullptr && refused->kind == CudaKind::pinned_memory) {
    finding.id = "allocation-failed";
    finding.summary = "CUDA could not allocate pinned memory, which is the host's and not the GPU's";
    finding.advice = "pin less, for example with fewer workers or pin_memory=False.";
    return finding;
  }
  const auto& census = it.process.cuda.census;
  const GpuMemory* gpu = census && std::chrono::abs(it.incident.time - census->time) < 30s
                             ? exhausted_gpu(*census, it.process.pid())
                             : nullptr;
  if (gpu != nullptr) {
    add_gpu_holders(it, *census, *gpu, finding);
  } else {
    finding.advice += " nvidia-smi shows whether another process holds memory on that GPU.";
  }
  return finding;
}

}  // namespace tracegpu::rules
