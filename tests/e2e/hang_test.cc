// Living jobs that hang, and some that only look as if they did.
#include <csignal>

#include "agent_harness.h"
#include "hang_harness.h"

namespace tracegpu::test {
namespace {

class Hangs : public HangTest {};

Words waiting_job(const std::string& name, const std::string& interpreter = system_python) {
  if (name.starts_with("native_")) return {program("waits"), name.substr(name.find('_') + 1)};
  return {interpreter, tests_dir + "/hangs/waits.py", name};
}

struct WaitCase {
  std::string name;
  std::string verdict;  // empty if there must be no hang
  Words says;
  int spinners = 0;
};

void PrintTo(const WaitCase& each, std::ostream* out) { *out << each.name; }  // NOLINT: GoogleTest's name

// Each of these reads an interpreter's own objects, so they run on every version.
const std::vector<WaitCase> lock_cases = {
    {"rlock_order", "deadlock observed", {"`metrics`.*save_checkpoint", "logger.*`weights`.*log_metrics"}},
    {"lock_order", "deadlock likely", {"`metrics`.*save_checkpoint", "`weights`.*log_metrics"}},
    {"lock_taken_twice", "deadlock likely", {"waits for itself", "`cache_lock`.*look_up"}},
    {"join_under_lock", "deadlock observed", {"to end", "`state_lock`.*flush"}},
    {"lock_held_at_fork", "lock-held-at-fork likely", {"`index_lock`.*read_index", "held by thread.*refresh_index"}},
    {"process_lock_against_child", "deadlock likely", {"`shared`.*update"}},
    {"future_on_peer", "waits-for-peer likely", {"future, which thread .* is working on", "silent_server"}},
    {"raises_and_cannot_exit",
     "raised-then-waits likely",
     {"KeyError: no learning rate", "load_config raised", "uploader"}},
    {"import_joins_importer", "deadlock observed", {"the import of `plugin`.*load_plugin"}},
    {"stream_held_at_fork", "lock-held-at-fork likely", {"buffered file.*log_step"}},
    {"task_died", "thread-died likely", {"ValueError: empty manifest", "Queue.get|in get ", "next_batch"}},
};

const std::vector<WaitCase> other_cases = {
    {"holder_ended", "lock-holder-ended likely", {"`table_lock`"}},
    {"starved_pool", "deadlock possible", {"every thread of the pool", "outer_task"}},
    {"silent_server", "waits-for-peer likely", {"127.0.0.1:", "has not accepted"}},
    {"queue_with_no_producer", "no-progress likely", {"`batches`", "no other Python thread"}},
    {"heartbeat_beside_stuck_producer", "waits-for-peer possible", {"`batches`", "is a guess", "silent_server"}},
    {"full_pipe", "deadlock likely", {"pipe that is full", "seq"}},
    {"join_before_get", "deadlock likely", {"pipe that is full", "QueueFeederThread"}},
    {"pipe_kept_by_daemon", "descriptor-leaked likely", {"sleep \\(pid", "inherited"}},
    {"dead_pipe_worker", "worker-died likely", {"exited with status 3"}},
    {"file_lock_against_child", "deadlock likely", {"cache.lock.*write_cache"}},
    {"stale_lock_file", "polls likely", {"build.lock"}},
    {"stopped_child", "process-stopped likely", {"kill -CONT"}},
    {"native_mutex_order", "deadlock observed", {"take_first_then_second", "take_second_then_first"}, 1},
    {"native_mutex_held_at_fork", "lock-held-at-fork likely", {"hold_first"}},
    {"native_joins_spinner", "spins possible", {"spin_on_flag"}, 1},
    {"native_malloc_in_handler", "deadlock likely", {"signal handler that has interrupted .*malloc_stats"}},
    {"handler_enters_queue_again", "deadlock likely", {"on_preemption waits for itself", "`events`"}},
    {"killed_with_process_lock", "lock-holder-ended likely", {"`shared`", "killed by SIGKILL"}},
    {"producer_died", "thread-died possible", {"`batches`", "prefetch"}},
    {"future_failed", "thread-died likely", {"ValueError: empty manifest"}},
    {"blocks_own_loop", "deadlock likely", {"blocks the event loop", "generate"}},
    {"thread_keeps_it_alive", "exit-blocked likely", {"uploader.*not a daemon", "`files`"}},
    {"retries_for_ever", "polls possible", {"keeps retrying after FileNotFoundError"}},
    {"idle_server"},
    {"idle_pool"},
    {"slow_event_loop"},
    {"slow_steps"},
    {"long_computation", "", {}, 1},
    {"waits_for_busy_child", "", {}, 1},
};

class EachWait : public Hangs, public testing::WithParamInterface<WaitCase> {};

TEST_P(EachWait, IsExplainedByASnapshot) {
  const WaitCase& expected = GetParam();
  const Traced traced = snapshot_of(waiting_job(expected.name), expected.spinners);
  if (!expected.verdict.empty()) return expect_finding(traced, expected.verdict, expected.says);
  EXPECT_THAT(traced.report.at("incidents"), IsEmpty()) << traced.out;
  EXPECT_THAT(traced.out, says("No hang was found"));
  EXPECT_THAT(traced.out, says(expected.name));
}

const auto name_of_case = [](const auto& each) { return each.param.name; };
INSTANTIATE_TEST_SUITE_P(Locks, EachWait, testing::ValuesIn(lock_cases), name_of_case);
INSTANTIATE_TEST_SUITE_P(Others, EachWait, testing::ValuesIn(other_cases), name_of_case);

class HangsOnPython : public Hangs, public testing::WithParamInterface<std::string> {};

TEST_P(HangsOnPython, LocksAreFollowed) {
  const std::string prefix = from_conda(PYTHONS_DIR "/" + GetParam(), "scripts/install-pythons");
  for (const WaitCase& expected : lock_cases)
    expect_finding(snapshot_of(waiting_job(expected.name, prefix + "/bin/python")), expected.verdict, expected.says);
}

INSTANTIATE_TEST_SUITE_P(Each, HangsOnPython, testing::Values("3.9", "3.10", "3.11", "3.12", "3.13", "3.14", "3.15"));

TEST_F(Hangs, SnapshotShowsRunningAndWaitingThreads) {
  const Traced traced = snapshot_of(waiting_job("native_mutex_order"), 1);
  expect_finding(traced, "deadlock observed", {"take_first_then_second", "take_second_then_first"});
  EXPECT_EQ(thread_in(traced.incident(), "spin_on_flag").at("state"), "running");
  EXPECT_EQ(traced.incident().at("hang").at("chain").size(), 2U);
  EXPECT_EQ(traced.incident().at("hang").at("cycle_from"), 0);
}

// The kernel's iterator fills a buffer about every 110 records, and then shows the last task again.
TEST_F(Hangs, SnapshotSeesEveryRankHoweverTheScanIsCut) {
  for (const auto& [ranks, threads] : {std::pair(8, 14), std::pair(8, 27), std::pair(8, 36), std::pair(128, 1)}) {
    const Traced traced = snapshot_of({program("ring_of_ranks"), std::to_string(ranks), std::to_string(threads)});
    EXPECT_EQ(traced.report.at("living").size(), ranks + 1U) << threads;
    EXPECT_EQ(traced.incident().at("findings").at(0).at("id"), "deadlock");
  }
}

TEST_F(Hangs, SnapshotOfABusyThreadThatGetsNoCpuReturns) {
  const Words spin = Words{"taskset", "1"} + shell("echo ready; while :; do :; done");
  const Subprocess starved(Words{"chrt", "--idle", "0"} +
                           Words{"sh", "-c", R"(chrt --other 0 "$@" & exec "$@")", "sh"} + spin);
  starved.wait_for("ready\nready");
  EXPECT_EQ(snapshot({"-p", std::to_string(starved.pid())}).report.at("living").at(0).at("threads").at(0).at("state"),
            "running");
}

TEST_F(Hangs, JobIsNeitherStoppedNorInterrupted) {
  Subprocess job({program("waits"), "witness"});
  wait_until_stuck(job, 1);
  const Traced traced = snapshot({"-p", std::to_string(job.pid())});
  const Json& looked_at = traced.report.at("living").at(1);
  EXPECT_EQ(thread_in(looked_at, "wait_in_epoll").at("syscall"), "epoll_wait");
  EXPECT_EQ(thread_in(looked_at, "spin_on_flag").at("state"), "running");
  job.type("\n");
  EXPECT_EQ(job.finish().out, "stuck\ninterruptions: 0\nstops: 0\n");
}

TEST_F(Hangs, OneLookNamesPythonThreadsAndClaimsNoHang) {
  const Subprocess job(waiting_job("rlock_order"));
  wait_until_stuck(job);
  const Traced traced = snapshot({"-p", std::to_string(job.pid())}, "0");
  EXPECT_THAT(traced.report.at("incidents"), IsEmpty());
  EXPECT_THAT(traced.out, says("cannot show whether it hangs"));
  const Json& logger = thread_in(traced.report.at("living").at(0), "log_metrics");
  EXPECT_EQ(logger.at("python_name"), "logger");
  EXPECT_EQ(logger.at("wait").at("doing"), "waits for the lock `weights`, which the main thread holds");
}

TEST_F(Hangs, JobIsFoundByItsId) {
  const std::string id = "run-" + std::to_string(getpid());
  const Subprocess job(Words{"env", "RANK=0", "TORCHELASTIC_RUN_ID=" + id} + waiting_job("rlock_order"));
  wait_until_stuck(job);
  EXPECT_EQ(snapshot({"--job", id}).incident().at("pid"), job.pid());
  const Outcome missing = run({trace_gpu, "snapshot", "--job", id + "-other"});
  EXPECT_EQ(missing.status, 125);
  EXPECT_THAT(missing.err, HasSubstr("no running process belongs to job"));
}

TEST_F(Hangs, TraceReportsAStandstillOnceAndSaysWhenItEnds) {
  const auto tracer = launch(waiting_job("stalls_until_told"), {"--hang-after", "1s"});
  tracer->wait_for("[waits-for-file]");
  write_text("gate", "");
  tracer->wait_for("The job has moved again");
  tracer->type("\n");
  const Traced traced = finish(*tracer);
  EXPECT_EQ(traced.status, 0);
  expect_finding(traced, "waits-for-file likely", {"gate", "moved again"});
  EXPECT_EQ(traced.err.find("Hang in"), traced.err.rfind("Hang in"));
}

TEST_F(Hangs, TraceKnowsWhatEndedAThread) {
  const auto tracer = launch(waiting_job("producer_died"), {"--hang-after", "1s"});
  tracer->wait_for("[thread-died]");
  tracer->signal(SIGTERM);
  expect_finding(finish(*tracer), "thread-died likely", {"has died of .*ValueError: empty manifest", "read_manifest"});
}

TEST_F(Hangs, AgentWatchesJobsWithRanksAlone) {
  const Cgroup cgroup;
  Agent agent({"--cgroup", cgroup.path(), "--hang-after", "1s"});
  const Subprocess unranked(cgroup.entering(waiting_job("full_pipe")));
  wait_until_stuck(unranked);
  Subprocess ranked(cgroup.entering(Words{"env", "RANK=5"} + waiting_job("rlock_order")));
  const Json line = agent.incidents(1).at(0);
  EXPECT_EQ(line.at("kind"), "hang");
  EXPECT_EQ(line.at("rank"), 5);
  EXPECT_EQ(line.at("finding"), "deadlock");
  agent.wait_for_metric(R"(tracegpu_incidents_total{kind="hang",signal="none",finding="deadlock",)"
                        R"(blame="job",action="fix",root="true"})",
                        1);
  EXPECT_THAT(run({trace_gpu, "list", "--store", "store"}).out, HasSubstr("deadlock (observed)"));
  EXPECT_THAT(reported({}).at("findings").at(0).dump(), HasSubstr("save_checkpoint"));
  EXPECT_TRUE(ranked.running());
  EXPECT_EQ(agent.stop().size(), 1U);
}

}  // namespace
}  // namespace tracegpu::test
