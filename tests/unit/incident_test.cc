#include "render/text/incident/history.h"
#include "scenario.h"

namespace tracegpu::test {
namespace {

Scenario two_workers() {
  Scenario job;
  job.fork(1, 2);
  job.fork(1, 3);
  return job;
}

TEST(Incidents, OrdinaryEndsAreNone) {
  Scenario job = two_workers();
  job.end(2, 1 << 8);
  job.end(3, SIGTERM);
  EXPECT_THAT(job.failed_pids(), IsEmpty());
}

TEST(Incidents, TwoCrashesStayTwoInTimeOrder) {
  Scenario job = two_workers();
  job.segfault(3);
  job.segfault(2);
  EXPECT_THAT(job.failed_pids(), ElementsAre(3, 2));
}

TEST(Incidents, LaunchersKillIsAConsequenceButAStrangersIsNot) {
  Scenario job = two_workers();
  job.fork(1, 4);
  job.segfault(2);
  job.pass(30s);
  job.kill(1, 3);
  job.kill(99, 4);
  EXPECT_THAT(job.failed_pids(), ElementsAre(2, 4));
  EXPECT_EQ(job.incidents()[0].consequences.at(0).relation, Relation::killed);
}

TEST(Incidents, KillOfALaterProcessOrLongAfterStandsAlone) {
  Scenario job = two_workers();
  job.segfault(2);
  job.fork(1, 4);
  job.kill(99, 4);
  job.pass(10min);
  job.kill(99, 3);
  EXPECT_THAT(job.failed_pids(), ElementsAre(2, 4, 3));
}

TEST(Incidents, JobThatKillsItsOwnWorkerFailsOnlyIfItThenEndsBadly) {
  for (const int status : {0, 1}) {
    Scenario job = two_workers();
    job.kill(1, 2);
    job.end(1, status << 8);
    EXPECT_EQ(job.failed_pids(), status == 0 ? std::vector<int>() : std::vector{2});
  }
}

TEST(Incidents, CrashThatTheJobSurvivesSaysSo) {
  for (const int status : {0, 1}) {
    Scenario job = two_workers();
    job.segfault(2);
    job.end(1, status << 8);
    EXPECT_EQ(job.incidents().at(0).survivor != nullptr, status == 0);
  }
}

TEST(Incidents, ManagerThatEndsWellIsNoSurvivorIfTheProgramAboveItFails) {
  for (const int status : {0, 1}) {
    Scenario job;
    job.fork(1, 2);
    job.fork(2, 3);
    job.segfault(3);
    job.end(2, 0);
    job.end(1, status << 8);
    EXPECT_EQ(job.incidents().at(0).survivor != nullptr, status == 0);
  }
}

TEST(Incidents, ParentThatFaultsItselfIsNoEcho) {
  Scenario echoing = two_workers();
  echoing.segfault(2);
  echoing.raise(1, SIGSEGV);
  EXPECT_THAT(echoing.failed_pids(), ElementsAre(2));

  Scenario faulting = two_workers();
  faulting.segfault(2);
  faulting.segfault(1);
  EXPECT_THAT(faulting.failed_pids(), ElementsAre(2, 1));
}

TEST(Incidents, KillsAfterCtrlCAreNone) {
  Scenario job = two_workers();
  job.add(1, 1, Signal{.number = SIGINT, .code = SI_KERNEL});
  job.kill(1, 2);
  EXPECT_THAT(job.failed_pids(), IsEmpty());
}

TEST(Incidents, ReusedPidIsAnotherProcess) {
  Scenario job = two_workers();
  job.map(2, range(0x1000, 0x2000));
  job.start_thread(2, 20);
  job.end(2, 0);
  job.fork(1, 2);
  job.segfault(2);
  const Incident incident = job.incidents().at(0);
  EXPECT_EQ(incident.process->threads_at(incident.time).size(), 1U);
  EXPECT_EQ(incident.process->memory.mapping_at(Address{0x1000}, incident.time), nullptr);
}

TEST(Incidents, HandlerThatWasRunningWhenAnotherThreadExitedIsNone) {
  Scenario job = two_workers();
  job.start_thread(2, 20);
  job.fault(2, 20, {.signal = SIGSEGV, .code = SEGV_ACCERR, .handled = true});
  job.end(2, 0);
  EXPECT_THAT(job.failed_pids(), IsEmpty());
}

TEST(Incidents, CrashWhoseCaptureWasLostIsStillOne) {
  Scenario job;
  job.end(7, SIGBUS);
  const Incident incident = job.incidents().at(0);
  EXPECT_EQ(incident.signal(), SIGBUS);
  EXPECT_EQ(incident.fault(), nullptr);
  EXPECT_FALSE(incident.code());
}

TEST(Incidents, OomKillsOfOneShortageAreOneAndLedByTheFirst) {
  const auto two_victims = [](Duration apart) {
    Scenario job;
    for (const int pid : {2, 3}) job.fork(1, pid);
    for (const int pid : {3, 2}) {
      const Actor grower{Pid{2}, Tid{2}, "worker"};
      job.add(pid, pid, Signal{.number = SIGKILL, .code = SI_KERNEL, .context = grower});
      job.add(pid, pid, OomKill{.allocator = grower, .cgroup_limit = 1 << 30});
      job.end(pid, SIGKILL);
      job.pass(apart);
    }
    return job;
  };
  Scenario together = two_victims(10ms);
  ASSERT_THAT(together.failed_pids(), ElementsAre(3));
  EXPECT_EQ(describe(together.incidents()[0].consequences.at(0)), "worker was killed by the OOM killer");
  EXPECT_THAT(two_victims(60s).failed_pids(), ElementsAre(3, 2));
}

}  // namespace
}  // namespace tracegpu::test
