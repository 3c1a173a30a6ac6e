#include "phrases/time.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/text.h"
#include "phrases/threads.h"

namespace tracegpu {
namespace {

struct UseWords {
  std::string_view label;
  std::string_view words;
};
constexpr std::array<UseWords, use_names.size()> use_words{{
    {"other ranks", "waiting for other ranks"},
    {"GPU", "waiting for the GPU"},
    {"running", "running"},
    {"no CPU", "waiting for a CPU"},
    {"collector", "in Python's garbage collector"},
    {"GIL", "waiting for the GIL"},
    {"loader", "waiting for the data loader"},
    {"storage", "waiting for storage"},
    {"paging", "waiting for pages of memory"},
    {"network", "waiting for the network"},
    {"threads", "waiting for another thread or process"},
    {"asleep", "asleep"},
    {"not known", "in code that could not be read"},
}};

std::vector<Spot> own_spots(std::span<const RankTime> ranks, Use use) {
  std::vector<Spot> spots;
  for (const RankTime& rank : ranks) {
    for (const UseSample& sample : rank.samples) {
      if (sample.own.use == use) spots.push_back(sample.own);
    }
  }
  return spots;
}

std::string sentence_on_turns(const Turns& turns) {
  const Habit common = habits_of(turns.late).front();
  std::string sentence = fmt::format(
      "The late rank changes from step to step: for {} of the time most ranks wait, and {} were late in turn.",
      percent(turns.share), count_of(turns.ranks, "rank"));
  return sentence + (common.share >= 0.4
                         ? fmt::format(" For {} of that, the late one was {}.", percent(common.share), describe(common))
                         : " The late ones have no one function in common.");
}

}  // namespace

std::string percent(double share) { return fmt::format("{:.0f}%", 100 * std::max(share, 0.0)); }

std::string_view label_of(Use use) { return use_words[static_cast<std::size_t>(use)].label; }
std::string_view words_for(Use use) { return use_words[static_cast<std::size_t>(use)].words; }

std::string name_of(const JobTime& job, const RankTime& rank) {
  const std::optional<int> number = rank.process->program.rank;
  return (number ? fmt::format("rank {}", *number) : process_name(*rank.process)) +
         (job.spans_hosts ? " on " + rank.timeline->header().host : "");
}

std::string others_of(const JobTime& job, const RankTime& rank) {
  std::vector<std::string> numbers;
  for (const RankTime& other : job.ranks) {
    if (&other != &rank && other.process->program.rank) numbers.push_back(std::to_string(*other.process->program.rank));
  }
  if (job.ranks.size() == 2) return name_of(job, job.ranks[&rank == job.ranks.data() ? 1 : 0]);
  return numbers.size() == 2 && job.ranks.size() == 3 ? "ranks " + listed(numbers, 2)
                                                      : fmt::format("the other {} ranks", job.ranks.size() - 1);
}

std::string place_of(const Habit& habit) {
  if (habit.example.site == nullptr) return {};
  return describe(*habit.example.site) + (habit.caller != nullptr ? ", under " + describe(*habit.caller) : "");
}

std::string describe(const Habit& habit) {
  const Spot& spot = habit.example;
  const ThreadLook& thread = spot.state->thread;
  std::string words(words_for(spot.use));
  if (const std::string object = object_of(spot);
      !object.empty() && (spot.use == Use::storage || spot.use == Use::peer))
    words = fmt::format("waiting for {}{}",
                        !habit.object_varies    ? ""
                        : spot.use == Use::peer ? "peers such as "
                                                : "files such as ",
                        object);
  if (thread.mount && spot.use == Use::storage)
    words += fmt::format(", on {} ({} from {})", thread.mount->point, thread.mount->type, thread.mount->source);
  if (!thread.kernel_stack.empty() && spot.use == Use::paging) words += ", in the kernel's " + thread.kernel_stack[0];
  if (spot.site == nullptr) return words;
  return fmt::format("{}{} {}", words,
                     spot.use == Use::collector             ? ", triggered in"
                     : words.find(' ') != std::string::npos ? ", in"
                                                            : " in",
                     place_of(habit));
}

std::string sentence_on_awaited(std::span<const RankTime> ranks, Use use) {
  std::vector<Spot> ends;
  for (const RankTime& rank : ranks) {
    for (const UseSample& sample : rank.samples) {
      if (sample.own.use == use && sample.end.process != nullptr) ends.push_back(sample.end);
    }
  }
  if (ends.size() < 4) return {};
  const Habit common = habits_of(ends).front();
  const ThreadLook& thread = common.example.state->thread;
  const Process& process = *common.example.process;
  const std::string who = use == Use::loader ? "the loader's workers were"
                          : thread.tid == leader_of(process.pid())
                              ? process_name(process) + " was"
                              : fmt::format("thread {} \"{}\" was", thread.tid,
                                            thread.python_name.empty() ? thread.name : thread.python_name);
  return fmt::format("Meanwhile {} {}, in {} of the samples.", who, describe(common), percent(common.share));
}

std::vector<std::string> sentences_on_balanced(const JobTime& job) {
  std::vector<std::string> sentences;
  const bool several = job.ranks.size() > 1;
  Use most = Use::ranks;
  for (std::size_t i = 0; i < use_names.size(); i++) {
    if (job.median_share(nullptr, static_cast<Use>(i)) > job.median_share(nullptr, most)) most = static_cast<Use>(i);
  }
  if (const auto straggler = find_straggler(job)) {
    sentences.push_back(
        fmt::format("{} held up the others for {} of the time, but mostly during one part of the snapshot, as happens "
                    "at a checkpoint. A longer -d shows whether that recurs.",
                    capitalized(name_of(job, job.ranks[straggler->rank])), percent(straggler->delay)));
  } else if (several && loaders_set_the_pace(job)) {
    sentences.emplace_back("The data loaders set the pace: the workers of most ranks are busy nearly all the time.");
    most = Use::loader;
  } else if (const auto turns = find_turns(job)) {
    sentences.push_back(sentence_on_turns(*turns));
  } else if (several) {
    sentences.push_back(fmt::format("None of {} {} ranks stands out as holding up the rest.",
                                    job.unseen > 0 ? "these" : "the", job.ranks.size()));
  }
  double share = 0;
  for (const RankTime& rank : job.ranks) share += rank.share(most) / static_cast<double>(job.ranks.size());
  const std::vector<Habit> habits = habits_of(own_spots(job.ranks, most));
  const bool has_one_place = !habits.empty() && habits[0].share > 0.5;
  sentences.push_back(
      fmt::format("{} {} of {} time {}{}.",
                  several ? "On average the ranks spend" : capitalized(name_of(job, job.ranks[0])) + " spends",
                  percent(share), several ? "their" : "its", words_for(most),
                  has_one_place && habits[0].example.site != nullptr ? ", mostly in " + place_of(habits[0]) : ""));
  if (has_one_place && (most == Use::storage || most == Use::peer))
    sentences.push_back(fmt::format("There, {} {}.", several ? "they are" : "it is", describe(habits[0])));
  if (std::string awaited = sentence_on_awaited(job.ranks, most); !awaited.empty())
    sentences.push_back(std::move(awaited));
  const RankTime& first = job.ranks[0];
  if (const auto& quota = first.usage().quota; quota && quota->throttled > quota->periods / 4)
    sentences.push_back(fmt::format("The CPU quota of the cgroup {} stopped {} in {} of {} periods.", quota->cgroup,
                                    name_of(job, first), quota->throttled, quota->periods));
  if (job.unseen > 0)
    sentences.push_back(fmt::format(
        "The job has {} that {} not sampled. To compare them all, give `trace-gpu report` a snapshot from each host.",
        count_of(job.unseen, "more rank"), job.unseen == 1 ? "was" : "were"));
  return sentences;
}

}  // namespace tracegpu
