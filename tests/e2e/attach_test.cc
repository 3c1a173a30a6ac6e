// Tracing what is already running, and keeping up with it.
#include <csignal>

#include "arch/cpu.h"
#include "harness.h"

namespace tracegpu::test {
namespace {

using Attach = EndToEnd;

void expect_right_stacks(const Json& incident, std::size_t count, bool older_than_trace) {
  ASSERT_EQ(incident.at("threads").size(), count);
  for (const Json& thread : incident.at("threads")) {
    EXPECT_EQ(thread.at("older_than_trace"), older_than_trace || thread.at("crashed"));
    EXPECT_EQ(thread.at("stack_cut"), nullptr);
    if (thread.at("crashed")) continue;
    ASSERT_TRUE(has_frames(thread, {"pause", "sleep_for_ever", "descend", "work"}));
    EXPECT_EQ(std::ranges::count(functions(thread), "descend"), std::stoi(thread.at("name").get<std::string>()) + 1);
    EXPECT_EQ(thread.at("syscall"), cpu::pause);
  }
}

TEST_F(Attach, ThreeHundredThreadsGiveThreeHundredRightStacks) {
  Subprocess job({program("many_threads"), "300"});
  job.wait_for("ready");
  const auto tracer = attach(job);
  job.type("x");
  const Traced traced = finish(*tracer);
  EXPECT_EQ(traced.status, 0);
  EXPECT_EQ(job.finish().status, 139);
  expect_right_stacks(traced.incident(), 300, true);
  EXPECT_THAT(traced.out, says("13 threads ("));
}

TEST_F(Attach, MoreThanAThousandThreadsFitTheBudget) {
  const auto tracer = launch({program("many_threads"), "1100"});
  tracer->type("x");
  expect_right_stacks(finish(*tracer).incident(), 1100, false);
}

TEST_F(Attach, SmallBudgetKeepsTheCrashedThreadAndReportsTheCuts) {
  Subprocess job({program("many_threads"), "200"});
  job.wait_for("ready");
  const auto tracer = attach(job, {"--stack-budget", "512K"});
  tracer->signal(SIGSTOP);
  job.type("x");
  job.finish();
  tracer->signal(SIGCONT);
  const Traced traced = finish(*tracer);
  EXPECT_TRUE(has_frames(traced.crashed_thread(), {"write_to", "main"}));
  EXPECT_THAT(values_of(traced.incident().at("threads"), "stack_cut"), Contains("the capture buffer was full"));
}

TEST_F(Attach, CoversExistingDescendantsAndALeaderThatHasExited) {
  Subprocess job(shell("sh -c '" + program("leader_exits_first") + "; true'; true"));
  job.wait_for("ready");
  const auto tracer = attach(job);
  job.type("x");
  const Traced traced = finish(*tracer);
  EXPECT_EQ(traced.incident().at("older_than_trace"), true);
  EXPECT_EQ(traced.incident().at("exit"), "SIGSEGV");
  EXPECT_TRUE(has_frames(traced.crashed_thread(), {"write_to", "outlive"}));
}

TEST_F(Attach, KillNamesItsSenderOutsideTheJob) {
  Subprocess job({program("many_threads"), "2"});
  job.wait_for("ready");
  const auto tracer = attach(job);
  job.signal(SIGKILL);
  const Traced traced = finish(*tracer);
  EXPECT_EQ(traced.incident().at("kind"), "kill");
  EXPECT_EQ(traced.incident().at("sender").at("pid"), getpid());
  EXPECT_EQ(thread_in(traced.incident(), "wait_for_test").at("syscall"), "read");
}

TEST_F(Attach, EndsAtItsDurationOrOnCtrlCAndSaysWhatThreadsWaitIn) {
  Subprocess job({program("many_threads"), "3"});
  job.wait_for("ready");
  for (const bool interrupt : {false, true}) {
    const auto tracer = attach(job, interrupt ? Words{} : Words{"-d", "100ms"});
    if (interrupt) tracer->signal(SIGINT);
    const Traced traced = finish(*tracer);
    EXPECT_EQ(traced.status, 0);
    EXPECT_THAT(traced.out, says("No incident"));
    EXPECT_THAT(traced.out, says("waits to read standard input"));
    EXPECT_EQ(thread_in(traced.report.at("living").at(0), "descend").at("syscall"), cpu::pause);
  }
  EXPECT_TRUE(job.running());
}

TEST_F(Attach, CgroupCoversItsSubtreeAndProcessesMovedInLater) {
  const Cgroup cgroup;
  Subprocess before(cgroup.entering({program("many_threads"), "2"}, "inner"));
  Subprocess moved({program("many_threads"), "3"});
  before.wait_for("ready");
  moved.wait_for("ready");
  const auto tracer = attach({"--cgroup", cgroup.path()});
  EXPECT_EQ(run({program("null_call")}).status, 139);  // outside, and so unseen
  write_text(cgroup.path() + "/cgroup.procs", std::to_string(moved.pid()));
  run(cgroup.entering({program("null_write")}));
  tracer->wait_for("SIGSEGV in null_write");
  for (Subprocess* job : {&before, &moved}) {
    job->type("x");
    job->finish();
  }
  tracer->signal(SIGINT);
  const Traced traced = finish(*tracer);
  const Json& incidents = traced.report.at("incidents");
  ASSERT_THAT(values_of(incidents, "address"), ElementsAre("0x10", "0x30", "0x30"));
  EXPECT_TRUE(has_frames(incidents.at(0).at("threads").at(0), {"update", "main"}));
  expect_right_stacks(incidents.at(1), 2, true);
  expect_right_stacks(incidents.at(2), 3, true);
}

TEST_F(Attach, FloodIsCountedAndCannotPushOutTheCrash) {
  Subprocess job({program("flood"), "1000"});
  job.wait_for("ready");
  const auto tracer = attach(job, {"--ring-size", "64K"});
  tracer->signal(SIGSTOP);
  job.type("x");
  EXPECT_EQ(job.finish().status, 139);
  tracer->signal(SIGCONT);
  const Traced traced = finish(*tracer);
  EXPECT_TRUE(has_frames(traced.crashed_thread(), {"write_to", "main"}));
  EXPECT_GT(traced.report.at("lost_events"), 1000);
  EXPECT_THAT(traced.out, HasSubstr("(event-ring)"));
}

TEST_F(Attach, CreatorOfALivingThreadOutlastsTheWindow) {
  Subprocess tracer({trace_gpu, "--window", "64K", "--json", "--", program("flood"), "3000"});
  tracer.type("x");
  const Json report = Json::parse(tracer.finish().err);
  EXPECT_NE(report.at("recordings").at(0).at("window_start"), nullptr);
  const Json& lasting = thread_in(report.at("incidents").at(0), "sleep_for_ever");
  EXPECT_TRUE(has_frames(lasting.at("creator"), {"start_lasting_thread", "main"}));
}

TEST_F(Attach, KilledCollectorLeavesTheJobRunningAndNoProgramLoaded) {
  const auto tracer = launch({program("many_threads"), "2"});
  tracer->wait_for("ready");
  const std::string fdinfo = "/proc/" + std::to_string(tracer->pid()) + "/fdinfo/*";
  write_text("objects", run(shell("sed -En 's/^(prog|map|link)_id:/\\1 show id/p' " + fdinfo)).out);
  const Words any_left =
      shell("PATH=$PATH:/usr/sbin; while read -r query; do bpftool $query && exit 0; done < objects; exit 1");
  ASSERT_EQ(run(any_left).status, 0);
  tracer->signal(SIGKILL);
  tracer->finish();
  wait_until("the BPF objects to go", [&] { return run(any_left).status == 1; });
  EXPECT_EQ(kill(-tracer->pid(), 0), 0) << "the job has gone";
}

}  // namespace
}  // namespace tracegpu::test
