// A slow rank spends more time than the others on something that its own stacks show.
//
// [more-work] The slow rank computes for longer than the others.
// [more-gpu-work] It waits longer for its own GPU.
// [rank-sleeps] It sleeps for longer.
// [garbage-collection] It is in Python's garbage collector.
// [gil-contention] It waits for the GIL.
// [slow-loader] It waits for its DataLoader.
// [waits-for-thread] It waits for another thread or process.
// [slow-storage] It waits for a file.
// [slow-peer] It waits for a server.
// [page-faults] It keeps touching new memory, or waits for pages to be read or reclaimed.
// [late-rank] It is in code that could not be read. This is a symptom.
#include "diagnose/rule_list.h"
#include "diagnose/slow_evidence.h"

namespace tracegpu::rules {
namespace {

struct Explanation {
  Use use;
  const char* id;
  Blame blame;
  const char* advice;
};

constexpr Explanation explanations[] = {
    {Use::runs, "more-work", Blame::job, "share that work evenly among the ranks, or move it out of the step."},
    {Use::collector, "garbage-collection", Blame::job,
     "call gc.freeze() once its large objects are built, or gc.disable() and collect on all ranks at the same step."},
    {Use::gil, "gil-contention", Blame::job, "move the work of the thread that holds the GIL into another process."},
    {Use::loader, "slow-loader", Blame::unknown,
     "speed up the work of its DataLoader's workers, or whatever they wait for, or raise num_workers."},
    {Use::storage, "slow-storage", Blame::unknown,
     "check that filesystem from this host, or read and write ahead of the step."},
    {Use::paging, "page-faults", Blame::unknown,
     "check its host and its cgroup for a lack of memory, and the storage behind the files that it maps."},
    {Use::peer, "slow-peer", Blame::unknown,
     "check that server and the network path to it, or talk to it outside the step."},
    {Use::threads, "waits-for-thread", Blame::unknown, "speed up the thread or the process that it waits for."},
    {Use::sleeps, "rank-sleeps", Blame::unknown, "see why this rank sleeps there for longer than the others."},
    {Use::gpu, "more-gpu-work", Blame::unknown, "compare what the ranks run on their GPUs, with a profiler."},
    {Use::unknown, "late-rank", Blame::unknown, "take another snapshot with a longer -d."},
};

// Each function that a rank is in during this use, with its share of all the rank's time.
std::vector<Habit> habits_during(const RankTime& rank, Use use) {
  std::vector<Spot> spots;
  for (const UseSample& sample : rank.samples) spots.push_back(sample.own);
  std::vector<Habit> habits = habits_of(spots);
  std::erase_if(habits, [&](const Habit& habit) { return habit.example.use != use; });
  return habits;
}

// The function that accounts for most of the difference from the other ranks, if one does.
std::optional<Habit> odd_habit(const Slow& slow, Use use) {
  const auto function_of = [](const Habit& habit) {
    return habit.example.site != nullptr ? habit.example.site->function : "";
  };
  std::map<std::string, double> usual;
  for (const RankTime& other : slow.job->ranks) {
    if (&other == &slow.rank()) continue;
    for (const Habit& habit : habits_during(other, use))
      usual[function_of(habit)] += habit.share / static_cast<double>(slow.job->ranks.size() - 1);
  }
  const auto excess = [&](const Habit& habit) { return habit.share - usual[function_of(habit)]; };
  const std::vector<Habit> habits = habits_during(slow.rank(), use);
  const auto odd = std::ranges::max_element(habits, {}, excess);
  // Both sides are counted in samples, which do not tell running from waiting for a CPU.
  double difference = 0;
  for (const Habit& habit : habits) difference += habit.share;
  for (const auto& [function, share] : usual) difference -= share;
  return odd != habits.end() && difference > 0 && excess(*odd) > difference / 2 ? std::optional(*odd) : std::nullopt;
}

// A fault that needs no storage keeps its thread running, in the kernel.
std::optional<std::string> sentence_on_faults(const Slow& slow) {
  const RankTime& rank = slow.rank();
  const auto in_kernel = [](const RankTime& each) { return each.share_of(each.usage().kernel_ns); };
  const auto rate = [](const RankTime& each) {
    return each.share_of(each.usage().minor_faults + each.usage().major_faults) * 1e9;
  };
  const double usual_rate = slow.job->median(&rank, rate);
  if (in_kernel(rank) - slow.job->median(&rank, in_kernel) < slow.extra(Use::runs) / 2 ||
      rate(rank) < std::max(10'000.0, 3 * usual_rate))
    return std::nullopt;
  return fmt::format(
      "It takes {:.0f} page faults a second, against {:.0f} for the others, and is in the kernel for {} of its time.",
      rate(rank), usual_rate, percent(in_kernel(rank)));
}

}  // namespace

Verdict extra_time(const Case& it) {
  const Slow& slow = slow_of(it);
  const Use use = slow.main_use();
  const auto* row = std::ranges::find(explanations, use, &Explanation::use);
  if (slow.straggler.sign != Straggler::Sign::waits_least || row == std::end(explanations)) return std::nullopt;
  const std::optional<Habit> habit = odd_habit(slow, use);
  const std::string place = habit && habit->example.site != nullptr ? " in " + place_of(*habit) : "";
  if (const auto faults = use == Use::runs ? sentence_on_faults(slow) : std::nullopt) {
    Finding finding =
        finding_on_slow_rank(slow, "page-faults", "it keeps touching new pages of memory" + place,
                             "keep its large buffers from one step to the next, instead of allocating them again.");
    finding.evidence.emplace_back(*faults);
    finding.blame = Blame::job;
    return finding;
  }
  // The same work takes longer on a slower CPU, and then no one function stands out.
  const std::string reason = use != Use::runs
                                 ? "it is " + (habit ? describe(*habit) : std::string(words_for(use)))
                                 : "it runs for longer than they do" + (place.empty() ? ", in many functions" : place);
  Finding finding = finding_on_slow_rank(slow, row->id, reason, row->advice);
  finding.symptom =
      slow.extra(use) < slow.straggler.delay * 0.4 || use == Use::unknown || (use == Use::runs && place.empty());
  finding.blame = finding.symptom ? Blame::unknown : row->blame;
  if (use == Use::runs && place.empty())
    finding.advice = "compare the size of its batches and the speed of its CPUs with those of the other ranks.";
  if (std::string awaited = sentence_on_awaited({&slow.rank(), 1}, use); !awaited.empty())
    finding.evidence.emplace_back(std::move(awaited));
  if (use == Use::paging)
    finding.evidence.emplace_back(fmt::format("It took {} that had to be read from storage.",
                                              count_of(slow.rank().usage().major_faults, "page fault")));
  return finding;
}

}  // namespace tracegpu::rules
