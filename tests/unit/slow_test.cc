// Slow ranks in profiles that are written by hand.
#include <random>

#include "diagnose/diagnose.h"
#include "examine/watch/uneven_ranks.h"
#include "phrases/time.h"
#include "scenario.h"

namespace tracegpu::test {
namespace {

// A rank's pid is ten more than its number.
class SampledHost : public Scenario {
 public:
  enum Doing { reduces, trains, tokenizes, unreadable };
  static constexpr int rounds = 200;

  SampledHost(int ranks, int world_size, const std::function<Doing(int rank, int round)>& doing,
              const std::function<void(int rank, Usage&)>& count = {}) {
    const Time began = now() + 1s;
    const auto line = [](const std::string& function, const std::string& file = "/job/train.py") {
      return Frame{.function = function, .file = file, .line = 7, .kind = FrameKind::python};
    };
    const std::vector<StackRef> stacks{
        stack({line("all_reduce", "/site-packages/torch/distributed/distributed_c10d.py"), line("train")}),
        stack({line("train")}), stack({line("tokenize"), line("train")}), stack({})};
    for (int rank = 0; rank < ranks; rank++) {
      const Program program{.rank = rank, .job_id = "7", .placing = {.source = "torchrun", .world_size = world_size}};
      add(10 + rank, 10 + rank, ProcessFound{began - 1s, Pid{10 + rank}, Pid{1}, "python3", program});
      Profile profile{began, began + 8s, true};
      for (const StackRef& each : stacks) {
        const bool waits = profile.states.empty();
        profile.states.push_back({{.tid = Tid{10 + rank},
                                   .snapshot = {.state = waits ? "sleeping" : "running", .stack = each},
                                   .wait = {.kind = waits ? WaitKind::futex : WaitKind::none},
                                   .readings = {{}}}});
      }
      for (int round = 0; round < rounds; round++)
        profile.rounds.push_back({began + round * 40ms, {doing(rank, round)}});
      profile.usage = {.cpu_ns = 4'000'000'000, .busy_threads = 1, .cpus = {0, 1, 2, 3}};
      if (count) count(rank, profile.usage);
      add(10 + rank, 10 + rank, Profiled{std::make_shared<Profile>(profile)});
    }
  }

  Finding best() { return diagnose(timeline()).at(0).findings.at(0); }
  std::string answer() {
    return testing::PrintToString(sentences_on_balanced(time_of_jobs(std::array{&timeline()}).at(0)));
  }
};

SampledHost::Doing rank_1_tokenizes(int rank, int round) {
  return round % 2 == 0 ? SampledHost::trains : rank == 1 ? SampledHost::tokenizes : SampledHost::reduces;
}

TEST(SlowRank, IsTheOneThatWaitsLeastAndItsExtraFunctionIsNamed) {
  SampledHost host(8, 8, rank_1_tokenizes);
  EXPECT_EQ(host.best().summary,
            "rank 1 holds up the other 7 ranks for 50% of the time: it runs for longer than they do in tokenize "
            "(train.py:7), under train (train.py:7)");
  EXPECT_EQ(jobs_in({{&host.timeline(), host.incidents()}}, default_clock_error).at(0).failed, 0U);
}

TEST(SlowRank, ExtraFunctionIsNamedThoughTheOthersWaitForACpu) {
  SampledHost host(3, 3, rank_1_tokenizes, [](int rank, Usage& usage) {
    if (rank != 1) usage.queued_ns = usage.cpu_ns;
  });
  EXPECT_THAT(host.best().summary, HasSubstr("in tokenize"));
}

TEST(SlowRank, ChanceMakesNoneEvenAmongManyRanks) {
  std::minstd_rand random;
  for (const int ranks : {2, 2, 2, 3, 3, 3, 8, 8, 256}) {
    SampledHost host(ranks, ranks,
                     [&](int, int) { return random() % 2 == 0 ? SampledHost::reduces : SampledHost::trains; });
    EXPECT_THAT(host.incidents(), IsEmpty()) << ranks;
  }
}

TEST(SlowRank, OneCheckpointIsOnlyMentioned) {
  SampledHost host(
      3, 3, [](int rank, int round) { return round < 100 && rank != 0 ? SampledHost::reduces : SampledHost::trains; });
  EXPECT_THAT(host.incidents(), IsEmpty());
  EXPECT_THAT(host.answer(), HasSubstr("Rank 0 held up the others for 50% of the time, but mostly during one part"));
}

TEST(SlowRank, OneRankThatWaitsMostByChanceMakesNoOtherSlow) {
  SampledHost host(3, 3, [](int rank, int round) {
    return round % 20 < std::array{6, 6, 10}.at(rank) ? SampledHost::reduces : SampledHost::trains;
  });
  EXPECT_THAT(host.incidents(), IsEmpty());
}

TEST(SlowRank, OnePauseAndALeadWithinChanceAreNoSlowdown) {
  SampledHost host(3, 3, [](int rank, int round) {
    const bool waits = rank == 0 ? round % 11 < 3 : round < 40 || round % 11 < 4;
    return waits ? SampledHost::reduces : SampledHost::trains;
  });
  EXPECT_THAT(host.incidents(), IsEmpty());
  EXPECT_THAT(host.answer(), HasSubstr("mostly during one part"));
}

TEST(SlowRank, RanksThatAreLateInTurnHaveWhatTheyShareNamed) {
  SampledHost host(
      4, 4, [](int rank, int round) { return round / 5 % 4 == rank ? SampledHost::tokenizes : SampledHost::reduces; });
  EXPECT_THAT(host.incidents(), IsEmpty());
  EXPECT_THAT(host.answer(), AllOf(HasSubstr("The late rank changes"), HasSubstr("running in tokenize")));
}

TEST(SlowRank, RankWhoseStacksCannotBeReadIsNotAccused) {
  SampledHost host(
      3, 3, [](int rank, int round) { return rank == 1 ? SampledHost::unreadable : rank_1_tokenizes(0, round); });
  EXPECT_THAT(host.incidents(), IsEmpty());
}

TEST(SlowRank, IsOnlyAGuessIfItWaitsForRanksThatWereNotSampled) {
  const auto doing = [](int rank, int round) {
    return round % 3 == 0 ? SampledHost::reduces : rank_1_tokenizes(rank, round);
  };
  EXPECT_EQ(SampledHost(3, 3, doing).best().confidence, Confidence::likely);
  EXPECT_EQ(SampledHost(3, 16, doing).best().confidence, Confidence::possible);
}

TEST(SlowRank, CountsSayWhyItHasNoCpu) {
  const auto id_with = [](const std::function<void(Usage&)>& change) {
    return SampledHost(3, 3, rank_1_tokenizes,
                       [&](int rank, Usage& usage) {
                         if (rank != 1) return;
                         usage.queued_ns = 2 * usage.cpu_ns;
                         change(usage);
                       })
        .best()
        .id;
  };
  EXPECT_EQ(id_with([](Usage& it) { it.quota = {"/pod", 50'000, 100'000, 80, 78}; }), "cpu-throttled");
  EXPECT_EQ(id_with([](Usage& it) { it.neighbours.cpu_ns = 24'000'000'000; }), "cpu-neighbour");
  EXPECT_EQ(id_with([](Usage& it) { it.busy_threads = 9; }), "too-many-threads");
  EXPECT_EQ(id_with([](Usage& it) { it.busy_threads = 2, it.cpus = {3}; }), "cpu-affinity");
  EXPECT_EQ(id_with([](Usage& it) { it.quota = {"/pod", 50'000, 100'000, 80, 1}; }), "waits-for-cpu");
}

TEST(UnevenRanks, CallForSamplesOnceAndOnlyIfOneRankStaysOdd) {
  for (const bool stays : {true, false}) {
    UnevenRanks watch;
    std::map<Pid, Reading> counters;
    int calls = 0;
    for (int second = 0; second < 100; second++) {
      for (int rank = 0; rank < 3; rank++) {
        Reading& reading = counters[Pid{10 + rank}];
        reading.time = Time(second * 1s);
        reading.cpu_ns += rank == (stays ? 1 : second / 4 % 3) ? 900'000'000 : 300'000'000;
      }
      calls += watch.calls_for_samples(counters, Time(second * 1s), 10s) ? 1 : 0;
    }
    EXPECT_EQ(calls, stays ? 1 : 0);
  }
}

}  // namespace
}  // namespace tracegpu::test
