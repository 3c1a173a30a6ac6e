// The ways in which a job ends without a crash: a Python exception, a failing status, or a signal that was sent.
#include <csignal>
#include <filesystem>

#include "agent_harness.h"
#include "base/text.h"

namespace tracegpu::test {
namespace {

using testing::AllOf;
using testing::SizeIs;

std::string best_finding(const Json& incident) { return incident.at("findings").at(0).dump(); }

class Ending : public EndToEnd {
 protected:
  static Traced end(const std::string& name, const std::string& python = "/usr/bin/python3") {
    return trace({python, tests_dir + "/python/endings.py", name});
  }

  static Json damaged_shard(const std::string& name, const std::string& python = "/usr/bin/python3") {
    SCOPED_TRACE(name);
    Json incident = end(name, python).incident();
    EXPECT_EQ(incident.at("kind"), "exception");
    EXPECT_EQ(incident.at("exception").at("type"), "ShardError");
    EXPECT_EQ(incident.at("exception").at("text"), "shard 7 is damaged");
    EXPECT_EQ(incident.at("exception").at("traceback").at(0).at("function"), "read_shard");
    return incident;
  }

  // Starts ends_badly under `wrapper`, and sends the signal to the outermost of them.
  static Traced signalled(const std::string& variant, int number, const Words& wrapper = {}) {
    Subprocess job(wrapper + Words{program("ends_badly"), variant});
    job.wait_for("ready");
    const auto tracer = attach(job);
    job.signal(number);
    job.finish();
    return finish(*tracer);
  }
};

class PythonEnding : public Ending, public testing::WithParamInterface<const char*> {
 protected:
  static std::string python() {
    return from_conda(std::filesystem::path(PYTHONS_DIR "/" + std::string(GetParam())).lexically_normal(),
                      "scripts/install-pythons") +
           "/bin/python";
  }
};

TEST_P(PythonEnding, ExceptionIsSeenHoweverItEndsTheProcess) {
  for (const char* name : {"uncaught", "with_its_own_hook", "handler_exits_at_once"}) damaged_shard(name, python());
  for (const char* name : {"in_a_forked_child", "in_a_spawned_child"})
    EXPECT_THAT(damaged_shard(name, python()).at("consequences"), SizeIs(1));
  EXPECT_EQ(damaged_shard("in_an_executor", python()).at("exception").at("passed_on"), true);
  const Json chained = end("chained", python()).incident().at("exception").at("chain").at(0);
  EXPECT_EQ(chained.at("link"), "cause");
  EXPECT_EQ(chained.at("text"), "[Errno 2] No such file or directory: '/no/such/shard'");
  EXPECT_THAT(best_finding(end("exit_with_a_message", python()).incident()),
              AllOf(HasSubstr("no such model"), HasSubstr("check_arguments")));
}

// CRIU refuses a process that has the mapping in which the kernel steps through probed instructions.
TEST_P(PythonEnding, ProbesGiveTheProcessNoMapping) {
  const Traced traced = end("shows_its_mappings", python());
  EXPECT_EQ(traced.incident().at("exception").at("type"), "ShardError");
  EXPECT_THAT(traced.out, AllOf(HasSubstr("[stack]"), Not(HasSubstr("[uprobes"))));
}

TEST_F(Ending, VeryDeepTracebackEndsWhereItWasRaised) { damaged_shard("five_thousand_frames_deep"); }

INSTANTIATE_TEST_SUITE_P(Each, PythonEnding, testing::Values("3.9", "3.10", "3.11", "3.12", "3.13", "3.14", "3.15"));

TEST_F(Ending, ExceptionHasItsTypeTextAndTraceback) {
  const Json incident = damaged_shard("uncaught");
  EXPECT_THAT(values_of(incident.at("exception").at("traceback"), "function"),
              ElementsAre("read_shard", "uncaught", "<module>"));
  EXPECT_EQ(incident.at("last_words").at("type"), "ShardError");
  EXPECT_EQ(end("raised_by_c_code").incident().at("exception").at("text"), "'wombat'");
}

TEST_F(Ending, HooksAndHandlersThatExitDoNotHideIt) {
  for (const char* name : {"with_a_hook_that_exits", "handler_logs_and_exits", "handler_calls_a_function_that_gives_up",
                           "in_a_task", "after_many_logged"})
    damaged_shard(name);
}

TEST_F(Ending, ExceptionThatAJobRecoveredFromIsNotBlamedForALaterExit) {
  const Json incident = end("handler_carries_on_and_exits_later").incident();
  EXPECT_EQ(incident.at("kind"), "exit");
  EXPECT_THAT(best_finding(incident),
              AllOf(HasSubstr("called exit in check_arguments"), HasSubstr("may be unrelated")));
}

TEST_F(Ending, ChildThatRanPastItsTimeoutIsSaidTo) {
  const Json incident = end("child_runs_past_its_timeout").incident();
  EXPECT_EQ(incident.at("comm"), "sleep");
  EXPECT_THAT(best_finding(incident), HasSubstr("it ran past a timeout"));
}

TEST_F(Ending, WorkersExceptionLeadsAndItsParentFollows) {
  for (const char* name : {"in_a_spawned_child", "in_a_pool", "in_an_executor", "in_a_subprocess"}) {
    const Json incident = damaged_shard(name);
    EXPECT_THAT(values_of(incident.at("consequences"), "pid"), Contains(testing::Ne(incident.at("pid").dump())))
        << name;
  }
}

TEST_F(Ending, ThreadsExceptionIsHistoryAndARoutineKillIsNoOrigin) {
  const Json incident = end("after_a_thread_died").incident();
  EXPECT_EQ(incident.at("exception").at("type"), "TimeoutError");
  EXPECT_EQ(incident.at("thread_exceptions").at(0).at("type"), "ShardError");
  EXPECT_THAT(best_finding(incident), HasSubstr("read_shard"));
  damaged_shard("after_a_routine_kill");
}

TEST_F(Ending, EndlessTracebackAndHostileTextStayShortAndStayText) {
  EXPECT_LT(end("recursion").incident().at("exception").at("traceback").size(), 100U);
  EXPECT_LT(end("hostile_text").incident().at("exception").at("text").get<std::string>().size(), 9000U);
  const std::string text = run({trace_gpu, "report", "trace.tgpu"}).out;
  EXPECT_THAT(text, AllOf(HasSubstr("训练"), Not(HasSubstr("\x1b"))));
  EXPECT_LT(text.size(), 4000U);
}

TEST_F(Ending, TracebackThatTheUserHasReadGetsAFewLinesAndNoFile) {
  const Words job{"/usr/bin/python3", tests_dir + "/python/endings.py", "uncaught"};
  const Outcome untraced = run(job), traced = run(Words{trace_gpu, "--"} + job);
  EXPECT_EQ(traced.status, untraced.status);
  ASSERT_TRUE(traced.err.starts_with(untraced.err));
  EXPECT_LE(split(traced.err.substr(untraced.err.size()), '\n').size(), 3U);
  EXPECT_TRUE(std::filesystem::is_empty("."));
}

TEST_F(Ending, WhatAJobSurvivesIsNoIncidentAndNorIsAnInterrupt) {
  EXPECT_THAT(end("recovers").report.at("incidents"), IsEmpty());
  EXPECT_THAT(end("interrupted").report.at("incidents"), IsEmpty());
  EXPECT_THAT(signalled("waits", SIGINT).report.at("incidents"), IsEmpty());
  EXPECT_THAT(run(shell(trace_gpu + " -- yes | head -1")).err, IsEmpty());
}

TEST_F(Ending, FailingExitHasItsCallerAndItsLastWordsThroughAWrapper) {
  const Json incident = trace(shell(program("ends_badly") + " exit; exit $?")).incident();
  EXPECT_EQ(incident.at("kind"), "exit");
  EXPECT_EQ(incident.at("comm"), "ends_badly");
  EXPECT_EQ(incident.at("findings").at(0).at("symptom"), true);
  EXPECT_THAT(incident.at("consequences"), SizeIs(1));
  EXPECT_THAT(best_finding(incident), AllOf(HasSubstr("check_device"), HasSubstr("cannot open device 3")));
}

TEST_F(Ending, LoaderIsBlamedForAMissingLibraryOrFunctionAndNotForEveryStatus127) {
  write_text("job.c", "void train(void);\nint main(void) { train(); }\n");
  write_text("step.c", "#include <unistd.h>\nvoid NAME(void) { _exit(127); }\n");
  const auto finding_after = [](const std::string& script) {
    EXPECT_EQ(run(shell(script)).status, 0);
    return trace({"./job"}).incident().at("findings").at(0);
  };
  const std::string build = "cc -shared -fPIC step.c -o libstep.so -DNAME=";
  EXPECT_EQ(finding_after(build + "train && cc job.c -o job -L. -lstep -Wl,-rpath,$PWD,-z,lazy").at("id"),
            "failed-exit");
  const Json no_function = finding_after(build + "renamed");
  EXPECT_EQ(no_function.at("id"), "loader-failed");
  EXPECT_THAT(no_function.dump(), HasSubstr("called from main"));
  EXPECT_EQ(finding_after("rm libstep.so").at("id"), "loader-failed");
}

TEST_F(Ending, KernelsOwnSignalsNameTheirLimitAndTheStack) {
  const std::vector<std::array<std::string, 4>> cases{{"pipe", "SIGPIPE", "reader had gone", "send_result"},
                                                      {"file", "SIGXFSZ", "ulimit -f", "save_checkpoint"},
                                                      {"cpu", "SIGXCPU", "ulimit -t", "compute"}};
  for (const auto& [variant, signal, words, function] : cases) {
    const Json incident = trace({program("ends_badly"), variant}).incident();
    EXPECT_EQ(incident.at("kind"), "kill");
    EXPECT_EQ(incident.at("signal"), signal);
    EXPECT_THAT(best_finding(incident), HasSubstr(words));
    EXPECT_NO_THROW(thread_in(incident, function));
  }
}

TEST_F(Ending, SignalHasEveryStackAndLeadsBackToItsFirstSender) {
  const Json incident = signalled("waits", SIGTERM, {"timeout", "--foreground", "1000"}).incident();
  EXPECT_EQ(incident.at("comm"), "ends_badly");
  EXPECT_THAT(incident.at("threads"), SizeIs(2));
  EXPECT_NO_THROW(thread_in(incident, "wait_for_peer"));
  EXPECT_THAT(best_finding(incident), HasSubstr("e2e (pid " + std::to_string(getpid())));
}

TEST_F(Ending, ExitInAnswerToASignalIsAKill) {
  const Json incident = signalled("obeys", SIGTERM).incident();
  EXPECT_EQ(incident.at("kind"), "kill");
  EXPECT_EQ(incident.at("signal"), "SIGTERM");
  EXPECT_EQ(incident.at("sender").at("pid"), getpid());
}

TEST_F(Ending, EvictionIsOneIncidentAboutARank) {
  const auto tracer = launch({"bash", "-c", R"(trap "" TERM; echo $$ >>pids
    for rank in 0 1; do
      RANK=$rank bash -c 'echo $$ >>pids; for worker in 1 2; do sleep 1000 & echo $! >>pids; done; wait' &
    done; wait)"});
  wait_until("all have started", [] { return split(read_file("pids").value_or(""), '\n').size() == 7; });
  std::filesystem::copy_file("/bin/kill", "scheduler");
  run(shell("./scheduler -STOP $(tail -n+2 pids); ./scheduler -TERM $(cat pids); ./scheduler -KILL $(tac pids)"));
  const Json incident = finish(*tracer).incident();
  EXPECT_EQ(incident.at("sender").at("comm"), "scheduler");
  EXPECT_NE(incident.at("rank"), nullptr);
}

TEST_F(Ending, TwoUnrelatedFailuresStayTwo) {
  const std::string script = R"(RANK=0 "$0" "$1" uncaught; RANK=1 "$0" "$1" raised_by_c_code; exit 0)";
  const Traced traced = trace({"sh", "-c", script, "/usr/bin/python3", tests_dir + "/python/endings.py"});
  EXPECT_THAT(values_of(traced.report.at("incidents"), "rank"), ElementsAre("0", "1"));
}

using GroupOom = EndToEnd;

TEST_F(GroupOom, IsOneIncidentAboutTheProcessThatGrew) {
  if (getenv("TRACE_GPU_GUEST") == nullptr) GTEST_SKIP() << "it needs version 2's memory controller, as a guest has";
  const Cgroup cgroup("memory");
  cgroup.limit_memory("64M");
  write_text(cgroup.path() + "/memory.oom.group", "1");
  const std::string script = "for i in 1 2 3 4 5; do sleep 1000 & done; " + program("fills_memory") + "; wait";
  const Json incident = trace(cgroup.entering(shell(script))).incident();
  EXPECT_EQ(incident.at("comm"), "fills_memory");
  EXPECT_EQ(incident.at("findings").at(0).at("id"), "oom-kill");
}

}  // namespace
}  // namespace tracegpu::test
