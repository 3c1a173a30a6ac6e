// A failure is judged by how its job ended, and by the place of its process in that job.
#include <csignal>
#include <filesystem>

#include "agent_harness.h"
#include "hang_harness.h"

namespace tracegpu::test {
namespace {

class Outcomes : public HangTest {
 protected:
  static Words job(const std::string& name) { return {system_python, tests_dir + "/python/outcomes.py", name}; }
};

TEST_F(Outcomes, CaughtTimeoutIsNoIncident) {
  EXPECT_THAT(trace(job("catches_a_timeout")).report.at("incidents"), IsEmpty());
}

TEST_F(Outcomes, CrashThatTheJobSurvivedSaysSo) {
  const Traced traced = trace(job("survives_a_crash"));
  EXPECT_EQ(traced.incident().at("survived"), true);
  EXPECT_THAT(run({trace_gpu, "report", "trace.tgpu"}).out, says("The job survived this"));
}

TEST_F(Outcomes, HelpersExpectedErrorExplainsNothing) {
  const Json incident = trace(job("expects_its_helper_to_fail")).incident();
  EXPECT_EQ(incident.at("kind"), "exit");
  EXPECT_THAT(incident.at("findings").at(0).at("summary").get<std::string>(), Not(HasSubstr("no_such_accelerator")));
}

TEST_F(Outcomes, RankThatLeftEarlyWithStatus0IsTheCause) {
  const Json best = trace(job("rank_leaves_early")).incident().at("findings").at(0);
  EXPECT_EQ(best.at("id"), "rank-ended");
  EXPECT_THAT(best.at("summary").get<std::string>(), HasSubstr("rank 1"));
}

TEST_F(Outcomes, MissingLastRankIsCounted) {
  EXPECT_EQ(trace(job("last_rank_is_elsewhere")).report.at("jobs").at(0).at("missing_ranks"), 1);
}

TEST_F(Outcomes, EndOfAFileIsNoLostPeer) {
  const Traced traced = trace(job("checkpoint_is_truncated"));
  EXPECT_EQ(traced.incident().at("rank"), 1);
  EXPECT_EQ(traced.incident().at("exception").at("text"), "Ran out of input");
}

TEST_F(Outcomes, SignalAndTheExceptionThatFollowedAreBothShown) {
  Subprocess running(job("raises_in_its_handler"));
  running.wait_for("ready");
  const auto tracer = attach(running);
  running.signal(SIGTERM);
  running.finish();
  EXPECT_THAT(finish(*tracer).incident().dump(), testing::AllOf(HasSubstr("SIGTERM"), HasSubstr("is read-only")));
}

TEST_F(Outcomes, AgentRecordsAPlainScriptThatRaises) {
  const Cgroup cgroup;
  const Agent agent({"--cgroup", cgroup.path()});
  run(cgroup.entering({system_python, "-c", "import time; time.sleep(1); {}['lr']"}));
  EXPECT_EQ(agent.incidents(1).at(0).at("kind"), "exception");
}

TEST_F(Outcomes, ProcessThatTakesASnapshotOfItselfIsNotHung) {
  const Outcome outcome = run(shell(trace_gpu + " snapshot -d 400ms --json -p $$; true"));
  EXPECT_THAT(Json::parse(outcome.out).at("incidents"), IsEmpty());
}

TEST_F(Outcomes, SitesFileAloneTeachesAFramework) {
  const std::string framework = tests_dir + "/hangs/made-up-framework";
  const Subprocess job({system_python, framework + "/flockrun", framework + "/train.py"});
  wait_until_stuck(job);
  const Words target{"-p", std::to_string(job.pid())}, site{"--known-failures", framework + "/site.toml"};
  EXPECT_THAT(snapshot(target).out, Not(HasSubstr("rank 2")));

  const Outcome taught = run(Words{trace_gpu, "snapshot", "-d", "400ms"} + target + site);
  EXPECT_THAT(taught.out, says("rank 2 holds up ranks 0, 1")) << taught.err;
  EXPECT_THAT(taught.out, says("Ranks 0, 1 wait in flock.gather, under train (train.py:"));
  EXPECT_THAT(taught.out, says("shard-2"));
}

}  // namespace
}  // namespace tracegpu::test
