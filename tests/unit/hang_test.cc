// Hangs in looks that are written by hand: across hosts, at a job's end, and as a job is watched.
#include "diagnose/diagnose.h"
#include "examine/watch/standstill.h"
#include "incidents/waits/hangs.h"
#include "scenario.h"

namespace tracegpu::test {
namespace {

Frame python_line(const std::string& function, const std::string& file = "/job/train.py") {
  return {.function = function, .file = file, .line = 7, .kind = FrameKind::python};
}

// The main thread of a process, as two looks a second apart found it. It has had a turn on a CPU between them if it
// works.
Look look_of(int pid, Time time, Wait wait, bool works = false) {
  ThreadLook thread{.tid = Tid{pid}, .snapshot = {.state = works ? "running" : "sleeping"}, .wait = std::move(wait)};
  thread.readings = {{.time = time - 1s, .turns = 1}, {.time = time, .turns = works ? 2U : 1U}};
  return {.time = time, .threads = {thread}};
}

// One host of a job of three ranks. A rank's pid is ten more than its number.
class HungHost : public Scenario {
 public:
  enum Doing { reduces, opens_a_fifo, works };

  HungHost(const std::map<int, Doing>& ranks, LookReason reason) {
    for (const auto& [rank, doing] : ranks) {
      const Program program{.rank = rank, .job_id = "7", .placing = {.source = "torchrun", .world_size = 3}};
      add(10 + rank, 10 + rank, ProcessFound{now(), Pid{10 + rank}, Pid{1}, "python3", program});
    }
    const Time since = now();
    pass(2min);
    const Time time = now();
    for (const auto& [rank, doing] : ranks) {
      const Wait wait{.kind = doing == reduces ? WaitKind::futex
                              : doing == works ? WaitKind::none
                                               : WaitKind::path,
                      .path = "/data/shard"};
      Look look = look_of(10 + rank, time, wait, doing == works);
      look.reason = reason;
      look.still_since = since;
      look.threads[0].kernel_stack = {"fifo_open"};
      look.threads[0].snapshot.stack =
          doing == reduces ? stack({python_line("all_reduce", "/site-packages/torch/distributed/distributed_c10d.py"),
                                    python_line("train")})
                           : stack({python_line("read_shard")});
      add(10 + rank, 10 + rank, Looked{std::make_shared<Look>(look)});
    }
  }

  void raise_in(int rank, const std::string& text) {
    const PythonException exception{"RuntimeError", text, {{python_line("train")}}};
    add(10 + rank, 10 + rank, ExceptionSeen{now() + 1ms, Tid{10 + rank}, Occasion::uncaught, {exception}});
    end(10 + rank, 1 << 8);
  }

  Incident first() { return diagnose(timeline()).at(0); }
};

std::vector<Analysis> join(HungHost& one, HungHost& other) {
  std::vector<Analysis> analyses{{&one.timeline(), incidents_in(one.timeline())},
                                 {&other.timeline(), incidents_in(other.timeline())}};
  diagnose(analyses, default_clock_error);
  return analyses;
}

TEST(HangAcrossHosts, OneHostAloneSaysWhichRankItDidNotSee) {
  HungHost host({{0, HungHost::reduces}, {1, HungHost::reduces}}, LookReason::asked);
  const Finding finding = host.first().findings.at(0);
  EXPECT_EQ(finding.id, "rank-not-seen");
  EXPECT_TRUE(finding.symptom);
  EXPECT_THAT(finding.summary, HasSubstr("rank 2 of a world size of 3 is missing"));
}

TEST(HangAcrossHosts, ChainIsFollowedToTheOtherHost) {
  HungHost waiting({{0, HungHost::reduces}, {1, HungHost::reduces}}, LookReason::asked);
  HungHost stuck({{2, HungHost::opens_a_fifo}}, LookReason::asked);
  const std::vector<Analysis> joined = join(waiting, stuck);
  ASSERT_EQ(joined[1].incidents.size(), 1U);
  EXPECT_THAT(joined[1].incidents[0].findings.at(0).summary,
              testing::ContainsRegex("^rank 2.* holds up ranks 0, 1: .*/data/shard"));
  EXPECT_THAT(joined[0].incidents, IsEmpty());
  EXPECT_TRUE(joined[0].shares_a_hang);
}

TEST(HangAcrossHosts, RankThatWorksOnAnotherHostMakesItNoHang) {
  HungHost waiting({{0, HungHost::reduces}, {1, HungHost::reduces}}, LookReason::asked);
  HungHost working({{2, HungHost::works}}, LookReason::asked);
  ASSERT_EQ(waiting.incidents().size(), 1U);
  for (const Analysis& each : join(waiting, working)) EXPECT_THAT(each.incidents, IsEmpty());
}

HungHost ending_job(HungHost::Doing last) {
  return {{{0, HungHost::reduces}, {1, HungHost::reduces}, {2, last}}, LookReason::ending};
}

TEST(EndOfAHang, TimeoutIsLaidToTheRankThatWasOnlySlow) {
  HungHost job = ending_job(HungHost::works);
  job.raise_in(0, "Timed out waiting 1800000ms for recv operation to complete");
  ASSERT_THAT(job.failed_pids(), ElementsAre(12));
  EXPECT_EQ(job.first().findings.at(0).id, "slow-rank");
}

TEST(EndOfAHang, TimeoutFollowsTheHangWithItsFirstLineOfWords) {
  HungHost job = ending_job(HungHost::opens_a_fifo);
  job.raise_in(0, "==========\nTimed out waiting 1800000ms for recv operation to complete\n----------");
  const Incident hang = job.first();
  ASSERT_NE(hang.consequences.at(0).exception, nullptr);
  EXPECT_EQ(describe(*hang.consequences[0].exception),
            "RuntimeError: Timed out waiting 1800000ms for recv operation to complete");
}

TEST(EndOfAHang, TimeLimitEndsAStuckJobAsAHangAndAWorkingOneAsAKill) {
  for (const HungHost::Doing last : {HungHost::opens_a_fifo, HungHost::works}) {
    HungHost job = ending_job(last);
    for (const int pid : {10, 11, 12}) job.kill(99, pid);
    EXPECT_EQ(job.first().kind_name(), last == HungHost::works ? "kill" : "hang");
  }
}

TEST(EndOfAHang, FailureWithACauseOfItsOwnStaysTheIncident) {
  HungHost crashed = ending_job(HungHost::opens_a_fifo);
  crashed.segfault(12);
  EXPECT_EQ(crashed.first().kind_name(), "crash");
  HungHost raised = ending_job(HungHost::opens_a_fifo);
  raised.raise_in(0, "Connection reset by peer");
  EXPECT_EQ(raised.first().kind_name(), "exception");
}

TEST(EndOfAHang, RankThatLeftEarlyIsNamed) {
  HungHost job({{0, HungHost::reduces}, {1, HungHost::reduces}}, LookReason::stall);
  Scenario earlier;
  earlier.add(12, 12, ProcessFound{earlier.now(), Pid{12}, Pid{1}, "python3", {.rank = 2, .job_id = "7"}});
  earlier.end(12, 0);
  Timeline timeline;
  for (const Event& event : earlier.events()) timeline.apply(event);
  for (const Event& event : std::span(job.events()).subspan(1)) timeline.apply(event);
  EXPECT_THAT(diagnose(timeline).at(0).findings.at(0).summary, HasSubstr("but rank 2 has already ended"));
}

// Gives a `Standstill` one reading a second of a job with one rank, and the looks that it asks for.
class WatchedRank {
 public:
  void pass(int seconds, bool works) {
    for (int i = 0; i < seconds; i++) {
      now_ += 1s;
      reading_ = {.time = now_,
                  .cpu_ns = reading_.cpu_ns + (works ? 1'000'000'000 : 0),
                  .turns = reading_.turns + works,
                  .nccl_calls = uses_nccl ? reading_.nccl_calls + works + (reading_.nccl_calls == 0) : 0};
      if (!standstill_.wants_look({{Pid{10}, reading_}}, now_, false)) continue;
      looks++;
      Look look = look_of(10, now_, {});
      look.threads[0].readings = {std::exchange(at_last_look_, reading_), reading_};
      standstill_.take(std::make_shared<JobSample>(JobSample{now_, {{{Pid{10}, look}}}}), true, events_);
    }
  }

  template <class What>
  auto count() const {
    return std::ranges::count_if(events_, [](const Event& event) { return std::holds_alternative<What>(event.what); });
  }

  int looks = 0;
  bool uses_nccl = true;

 private:
  Time now_{100s};
  Standstill standstill_{5min, now_};
  Reading reading_, at_last_look_;
  std::vector<Event> events_;
};

TEST(Standstill, BusyJobIsLookedAtFourTimesInTheHangTimeAndNeverToldOf) {
  WatchedRank job;
  job.pass(3600, true);
  EXPECT_EQ(job.looks, 4 * 3600 / 300);
  EXPECT_EQ(job.count<Looked>(), 0);
}

TEST(Standstill, BusyJobWithNoCountOfCallsIsLookedAtThriceAMinute) {
  WatchedRank job;
  job.uses_nccl = false;
  job.pass(600, true);
  EXPECT_EQ(job.looks, 30);
}

TEST(Standstill, IsToldOfOnceWhenItIsDueAndOnceWhenItEnds) {
  WatchedRank job;
  job.pass(60, true);
  job.pass(295, false);
  EXPECT_EQ(job.count<Looked>(), 0);
  job.pass(3600, false);
  EXPECT_EQ(job.count<Looked>(), 1);
  EXPECT_EQ(job.count<MovedAgain>(), 0);
  job.pass(120, true);
  EXPECT_EQ(job.count<MovedAgain>(), 1);
}

}  // namespace
}  // namespace tracegpu::test
