// What is an incident, and what is captured of one.
#include "arch/cpu.h"
#include "harness.h"

namespace tracegpu::test {
namespace {

using Crash = EndToEnd;

TEST_F(Crash, ReportsTheFaultOfAProcessThatLivedAMillisecond) {
  const Traced traced = trace({program("null_write")});
  EXPECT_EQ(traced.status, 139);
  const Json& incident = traced.incident();
  EXPECT_EQ(incident.at("kind"), "crash");
  EXPECT_EQ(incident.at("signal"), "SIGSEGV");
  EXPECT_EQ(incident.at("code"), "SEGV_MAPERR");
  EXPECT_EQ(incident.at("address"), "0x10");
  EXPECT_EQ(incident.at("sender"), nullptr);
  EXPECT_EQ(incident.at("fault").at("access"), "write");
  EXPECT_THAT(incident.at("fault").at("code_bytes").get<std::string>(), testing::ContainsRegex(cpu::store_to_null));
  EXPECT_TRUE(has_frames(traced.crashed_thread(), {"store", "update", "main", "_start"}));

  const Json& frames = traced.crashed_thread().at("frames");
  EXPECT_EQ(frames.at(0).at("address"), incident.at("fault").at("registers").at(cpu::program_counter));
  EXPECT_EQ(frames.at(0).at("inlined"), true);
  EXPECT_EQ(frames.at(0).at("file"), tests_dir + "/programs/null_write.c");
  EXPECT_EQ(frames.at(0).at("line"), 4);
  EXPECT_EQ(frames.at(1).at("line"), 6);
  EXPECT_EQ(traced.crashed_thread().at("stack_cut"), nullptr);
  EXPECT_EQ(traced.report.at("lost_events"), 0);
}

TEST_F(Crash, EveryCrashSignalIsAnIncident) {
  const Traced traced =
      trace(shell("for s in ABRT BUS SYS ILL TRAP FPE; do " + program("each_signal") + " SIG$s; done; exit 0"));
  const Json& incidents = traced.report.at("incidents");
  EXPECT_EQ(traced.status, 0);
  Words signals{"SIGABRT", "SIGBUS", "SIGSYS", "SIGILL", "SIGTRAP", "SIGFPE"};
  signals.resize(cpu::crash_codes.size());  // a division by zero does not trap on every CPU
  EXPECT_THAT(values_of(incidents, "signal"), testing::ElementsAreArray(signals));
  EXPECT_THAT(values_of(incidents, "code"), testing::ElementsAreArray(cpu::crash_codes));
  for (const Json& incident : incidents) EXPECT_TRUE(has_frames(incident.at("threads").at(0), {"die_of", "main"}));
  EXPECT_THAT(traced.err, Not(HasSubstr("held the text")));
  EXPECT_EQ(incidents.at(0).at("sender").at("pid"), incidents.at(0).at("pid"));
  EXPECT_THAT(incidents.at(1).at("fault").at("mapping").at("path").get<std::string>(), HasSubstr("memfd:empty"));
}

TEST_F(Crash, UnwindsFromANullProgramCounter) {
  const Traced traced = trace({program("null_call")});
  EXPECT_EQ(traced.incident().at("address"), "0x0");
  EXPECT_EQ(traced.incident().at("fault").at("access"), "fetch");
  EXPECT_EQ(functions(traced.crashed_thread()).at(0), "");
  EXPECT_TRUE(has_frames(traced.crashed_thread(), {"notify", "main"}));
}

TEST_F(Crash, NonCanonicalAddressIsNotReportedAsNull) {
  const Traced traced = trace({program("non_canonical")});
  EXPECT_EQ(traced.incident().at("code"), cpu::gives_any_address ? "SEGV_MAPERR" : "SI_KERNEL");
  EXPECT_EQ(traced.incident().at("address"), cpu::gives_any_address ? Json("0xdeadbeefdeadbeef") : Json());
}

TEST_F(Crash, ReportsTheOriginalFaultHoweverItsHandlerEnds) {
  const Words ways{"return", "raise", "kill", "abort", "fault", "exit", "exit-thread"};
  std::string script;
  for (const std::string& way : ways) {
    const std::string command = program("fatal_handler") + " " + way + "; ";
    script.append(command).append("SIGNAL_STACK=1 ").append(command);
  }
  const Traced traced = trace(shell(script), {"--all"});
  const Json& incidents = traced.report.at("incidents");
  ASSERT_EQ(incidents.size(), 2 * ways.size()) << traced.err;
  for (const Json& incident : incidents) {
    SCOPED_TRACE(incident.at("command").dump());
    EXPECT_EQ(incident.at("signal"), "SIGSEGV");
    EXPECT_EQ(incident.at("code"), "SEGV_MAPERR");
    EXPECT_EQ(incident.at("address"), "0x1234");
    EXPECT_TRUE(has_frames(incident.at("threads").at(0), {"write_to", "work"}));
    EXPECT_EQ(incident.at("threads").size(), 3U);
    // When only the thread ends, the process lives on, and its other threads are not captured.
    if (incident.at("command").back() == "exit-thread") continue;
    EXPECT_NO_THROW(thread_in(incident, "sleep_for_ever"));
  }
  EXPECT_THAT(traced.err, says("on_fault caught it and raised it again"));
  const Words missing = values_of(traced.report.at("recordings").at(0).at("missing_features"), "name");
  const std::string handler = std::ranges::count(missing, "exit-in-handler") > 0 ? "a handler" : "on_fault";
  EXPECT_THAT(traced.err, says(handler + " caught it and called exit 0"));
}

TEST_F(Crash, ProcessThatIsStillDyingIsLeftToTheNextReport) {
  const auto tracer = launch({program("slow_to_die")});
  tracer->wait_for("0x777");
  tracer->type("x");
  const Traced traced = finish(*tracer);
  EXPECT_THAT(values_of(traced.report.at("incidents"), "address"), ElementsAre("0x1234", "0x777"));
  EXPECT_THAT(traced.err, says("on_fault caught it and called exit 0"));
}

TEST_F(Crash, HandledSegvIsNoCrash) {
  const Traced traced = trace({program("survives_faults"), "exit"});
  EXPECT_EQ(traced.status, 1);
  EXPECT_EQ(traced.incident().at("kind"), "exit");
  EXPECT_EQ(traced.err, "");
  EXPECT_GT(traced.report.at("recordings").at(0).at("losses").at("repeated-signals"), 1000);
}

TEST_F(Crash, SurvivedFaultIsNotBlamedForALaterOne) {
  EXPECT_EQ(trace({program("survives_faults"), "crash"}).incident().at("address"), "0x777");
}

TEST_F(Crash, StackOverflowKeepsItsFirstFault) {
  const Traced traced = trace({program("overflow_without_signal_stack")});
  EXPECT_EQ(traced.incident().at("code"), "SEGV_ACCERR");
  EXPECT_GE(functions(traced.crashed_thread()).size(), 256U);
  EXPECT_NE(traced.crashed_thread().at("stack_cut"), nullptr);
  EXPECT_THAT(traced.err, says("this frame repeats"));
}

TEST_F(Crash, SiblingHasItsStateCreatorAndStackThroughASignalFrame) {
  const Traced traced = trace({program("sibling_in_handler")}, {"-v"});
  const Json& sibling = traced.incident().at("threads").at(1);
  EXPECT_EQ(sibling.at("state"), "sleeping");
  EXPECT_EQ(sibling.at("syscall"), cpu::pause);
  EXPECT_TRUE(has_frames(sibling, {"sleep_for_ever", "on_signal", "<signal handler called>", "interrupted_work"}));
  EXPECT_EQ(sibling.at("creator").at("tid"), traced.incident().at("pid"));
  EXPECT_TRUE(has_frames(sibling.at("creator"), {"pthread_create", "launch_worker", "main"}));
  EXPECT_EQ(sibling.at("name"), "\033[2J\\xff</b>");
  EXPECT_THAT(traced.err, says("named \\x1b[2J\\xff</b>"));
  EXPECT_THAT(traced.err, Not(HasSubstr("\033")));
  EXPECT_THAT(traced.err, says("took SIGUSR1 (SI_TKILL): handler"));
}

TEST_F(Crash, SaysWhoUnmappedTheAddressOnEachRoute) {
  for (const Words& flags : {Words{}, Words{"--without", "fentry,find-vma"}}) {
    const Traced traced = trace({program("use_after_unmap")}, flags);
    const Json& unmapped = traced.incident().at("fault").at("unmapped");
    const Words missing = values_of(traced.report.at("recordings").at(0).at("missing_features"), "name");
    if (std::ranges::count(missing, "unmappings") > 0) {
      EXPECT_FALSE(flags.empty());
      EXPECT_EQ(unmapped, nullptr);
      EXPECT_THAT(traced.err, says("lacks unmappings"));
      continue;
    }
    EXPECT_NE(unmapped.at("tid"), traced.incident().at("tid"));
    EXPECT_EQ(unmapped.at("was").at("protection"), "rw-p");
    EXPECT_TRUE(has_frames(unmapped, {"munmap", "release_buffer"}));
  }
}

TEST_F(Crash, ForkedChildNamesItsForkAndTheThreadsLeftBehind) {
  const Traced traced = trace({program("fork_with_threads")});
  EXPECT_EQ(traced.status, 3);
  EXPECT_TRUE(has_frames(traced.crashed_thread(), {"write_to", "spawn_worker", "main"}));
  EXPECT_TRUE(has_frames(traced.incident().at("fork"), {"fork", "spawn_worker", "main"}));
  EXPECT_EQ(traced.incident().at("fork").at("threads_left_behind").size(), 3U);
  EXPECT_THAT(values_of(traced.incident().at("consequences"), "how"), ElementsAre("exit 3"));
}

TEST_F(Crash, WrapperAndLauncherAreConsequences) {
  const Traced wrapped = trace({"timeout", "100", "timeout", "100", program("null_write")});
  EXPECT_EQ(wrapped.incident().at("comm"), "null_write");
  EXPECT_THAT(values_of(wrapped.incident().at("consequences"), "relation"), ElementsAre("echoed", "echoed"));

  const Traced launched = trace({program("launcher")});
  EXPECT_EQ(launched.incident().at("address"), "0x60");
  EXPECT_THAT(values_of(launched.incident().at("consequences"), "how"), ElementsAre("SIGKILL", "SIGKILL", "exit 1"));
}

TEST_F(Crash, FollowsAnExecFromASecondThread) {
  const Traced traced = trace({program("exec_from_thread"), program("null_write")});
  EXPECT_EQ(traced.incident().at("threads").size(), 1U);
  EXPECT_TRUE(has_frames(traced.crashed_thread(), {"update", "main"}));
}

TEST_F(Crash, OomKillHasTheVictimsStacks) {
  const Cgroup cgroup("memory");
  cgroup.limit_memory("48M");
  const Traced traced = trace(cgroup.entering({program("fills_memory")}));
  EXPECT_EQ(traced.status, 137);
  EXPECT_EQ(traced.incident().at("kind"), "kill");
  EXPECT_EQ(traced.incident().at("oom_killed"), true);
  EXPECT_THAT(traced.err, says("its memory limit of 48 MiB"));
  EXPECT_THAT(traced.err, testing::ContainsRegex("fills_memory .pid [0-9]+. with [345][0-9] MiB"));
  EXPECT_EQ(traced.incident().at("sender"), nullptr);
  EXPECT_TRUE(has_frames(thread_in(traced.incident(), "grow"), {"grow", "main"}));
}

}  // namespace
}  // namespace tracegpu::test
