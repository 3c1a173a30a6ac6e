// Slow ranks in a real DDP job on gloo. tests/benchmarks/slow_ranks.py counts how often each cause is found.
#include <deque>
#include "agent_harness.h"
#include "hang_harness.h"

namespace tracegpu::test {
namespace {

class SlowRanks : public HangTest {
 protected:
  static Words ddp_job() { return {system_python, tests_dir + "/slow/job.py"}; }
  static std::string pid_of_rank(int rank) { return read_file("pid." + std::to_string(rank)).value(); }

  static Traced sample(const Subprocess& job) {
    job.wait_for("running");
    return snapshot({"-p", std::to_string(job.pid())}, "2s");
  }

  static void expect_slow(const Traced& traced, int rank, const std::string& id, const Words& words) {
    SCOPED_TRACE(traced.out + traced.err);
    EXPECT_EQ(traced.incident().at("kind"), "slow");
    EXPECT_EQ(traced.incident().at("rank"), rank);
    const Json& best = traced.incident().at("findings").at(0);
    EXPECT_EQ(best.at("id"), id);
    for (const std::string& each : words) EXPECT_THAT(best.dump(), HasSubstr(each));
  }
};

TEST_F(SlowRanks, QuotaIsFoundAlsoFromASnapshotOfEachRank) {
  const Cgroup cgroup("cpu");
  const Subprocess job(ddp_job());
  job.wait_for("running");
  const bool is_version_1 = read_file(cgroup.path() + "/cpu.cfs_quota_us").has_value();
  write_text(cgroup.path() + (is_version_1 ? "/cpu.cfs_quota_us" : "/cpu.max"), "6000");
  write_text(cgroup.path() + "/inner/cgroup.procs", pid_of_rank(1));
  std::deque<Subprocess> snapshots;
  for (int rank = 0; rank < 3; rank++)
    snapshots.emplace_back(
        Words{trace_gpu, "snapshot", "-d", "2s", "-p", pid_of_rank(rank), "-o", std::to_string(rank) + ".tgpu"});
  EXPECT_THAT(snapshots[0].finish().out, says("The job has 2 more ranks that were not sampled"));
  snapshots[1].finish();
  snapshots[2].finish();
  const Words report{trace_gpu, "report", "0.tgpu", "1.tgpu", "2.tgpu"};
  expect_slow({run(report), Json::parse(run(report + Words{"--json"}).out)}, 1, "cpu-throttled",
              {"allows 0.06 CPUs", "observed"});
}

TEST_F(SlowRanks, LoaderIsFollowedToItsServerAndABalancedJobHasNoIncident) {
  write_text("cause", "loader 2");
  const Subprocess job(ddp_job());
  expect_slow(sample(job), 2, "slow-loader",
              {"rank 2 holds up ranks 0 and 1", "waiting for 127.0.0.1:", "fetch_shard"});
  write_text("cause", "loader all");
  const Traced balanced = sample(job);
  EXPECT_THAT(balanced.report.at("incidents"), IsEmpty()) << balanced.out;
  EXPECT_THAT(balanced.out, says("The data loaders set the pace"));
  EXPECT_THAT(values_of(balanced.report.at("time_shares"), "rank"), ElementsAre("0", "1", "2"));
}

TEST_F(SlowRanks, LinkThatDropsSegmentsIsLaidToItsRank) {
  const Subprocess job({"unshare", "-n", tests_dir + "/slow/lossy-link", system_python});
  expect_slow(sample(job), 1, "retransmits", {"its connections with 2 ranks"});
}

TEST_F(SlowRanks, AgentSamplesAJobOnceARankHasLongStoodOut) {
  const Cgroup cgroup;
  Agent agent({"--cgroup", cgroup.path(), "--slow-after", "5s"});
  write_text("cause", "collector 0");
  const Subprocess job(cgroup.entering(ddp_job()));
  const Json line = agent.incidents(1).at(0);
  EXPECT_EQ(line.at("kind"), "slow");
  EXPECT_EQ(line.at("rank"), 0);
  EXPECT_EQ(line.at("finding"), "garbage-collection");
  EXPECT_THAT(run({trace_gpu, "report", "--store", "store"}).out, says("rank 0 holds up ranks 1 and 2"));
}

}  // namespace
}  // namespace tracegpu::test
