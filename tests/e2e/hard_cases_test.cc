// Crashes that are awkward to capture. In each, the job ends as it does untraced, and the report is right or says what
// it lacks. crash_test.cc has a fault in a handler and an exec from a second thread; attach_test.cc a leader that
// exits.
#include <csignal>
#include <filesystem>
#include <set>

#include "base/text.h"
#include "harness.h"

namespace tracegpu::test {
namespace {

using testing::AnyOf;

class HardCase : public EndToEnd {
 protected:
  // Traces it, and checks that its output and status are those of a run with no trace.
  static Traced trace_unharmed(const Words& command) {
    const Outcome untraced = run(command);
    Traced traced = trace(command);
    EXPECT_EQ(traced.status, untraced.status) << traced.err;
    EXPECT_EQ(traced.out, untraced.out);
    return traced;
  }

  static Words observed_causes(const Json& incident) {
    Words ids;
    for (const Json& finding : incident.at("findings")) {
      if (finding.at("confidence") == "observed") ids.push_back(finding.at("id"));
    }
    return ids;
  }
};

TEST_F(HardCase, TwoThreadsFaultingAtOnceGiveOneIncidentWithItsOwnStack) {
  const std::string both = program("two_threads_fault") + "; " + program("two_threads_fault") + " handler";
  const Traced traced = trace_unharmed(shell("for i in $(seq 20); do " + both + "; done"));
  ASSERT_EQ(traced.report.at("incidents").size(), 40U) << traced.err;
  for (const Json& incident : traced.report.at("incidents")) {
    ASSERT_THAT(incident.at("address").get<std::string>(), AnyOf("0x110", "0x220"));
    const Json& crashed = incident.at("threads").at(0);
    EXPECT_EQ(crashed.at("tid"), incident.at("tid"));
    EXPECT_TRUE(has_frames(crashed, {"write_to", incident.at("address") == "0x110" ? "left" : "right"}));
    EXPECT_EQ(incident.at("threads").size(), 3U);
  }
}

TEST_F(HardCase, WildStackPointerCutsTheStackAndIsNoOverflow) {
  for (const char* pointer : {"0x123456780000", "0xdead000000000000", "0xffffffff81000000", "0", "0x100"}) {
    SCOPED_TRACE(pointer);
    const Traced traced = trace_unharmed({program("wild_stack_pointer"), pointer});
    EXPECT_THAT(functions(traced.crashed_thread()), ElementsAre("push_onto"));
    EXPECT_NE(traced.crashed_thread().at("stack_cut"), nullptr);
    EXPECT_THAT(observed_causes(traced.incident()), IsEmpty());
    EXPECT_THAT(values_of(traced.incident().at("findings"), "id"), Not(Contains("stack-overflow")));
  }
}

TEST_F(HardCase, VforkChildCrashesAlone) {
  const Traced traced = trace_unharmed({program("vfork_child_crashes")});
  EXPECT_EQ(traced.out, "the child died of signal 11\n");
  EXPECT_EQ(traced.incident().at("threads").size(), 1U);
  EXPECT_TRUE(has_frames(traced.crashed_thread(), {"write_to", "spawn", "main"}));
  EXPECT_THAT(traced.incident().at("fork").at("threads_left_behind"), IsEmpty());
  EXPECT_THAT(traced.incident().at("consequences"), IsEmpty());
}

TEST_F(HardCase, ReusedPidInheritsNothingFromItsLastOwner) {
  Subprocess tracer(
      {"unshare", "--pid", "--fork", "--mount-proc", trace_gpu, "-o", "trace.tgpu", "--", program("pid_reuse")});
  const Traced traced = finish(tracer);
  const Json& incidents = traced.report.at("incidents");
  EXPECT_EQ(traced.status, 0);
  ASSERT_THAT(values_of(incidents, "pid"), ElementsAre("4000", "4000"));
  EXPECT_TRUE(has_frames(incidents.at(0).at("threads").at(0), {"write_to", "second"}));
  EXPECT_THAT(incidents.at(0).at("findings"), IsEmpty());
  EXPECT_TRUE(has_frames(incidents.at(1).at("threads").at(0), {"write_to", "third"}));
}

TEST_F(HardCase, FiveThousandThreadsEachHaveTheirStackOrSayWhyNot) {
  const auto tracer = launch({program("many_threads"), "5000"});
  tracer->type("x");
  EXPECT_EQ(tracer->finish().status, 139);
  // Parsing all of the report here would take ten seconds.
  const std::string digest =
      R"({lost: .lost_events, threads: [.incidents[].threads[] | {name, cut: (.stack_cut != null),
      crashed, depth: [.frames[].function | select(. == "descend")] | length, innermost: .frames[0].function}]})";
  const Json report = Json::parse(run({"sh", "-c", R"($0 report trace.tgpu --json | jq "$1")", trace_gpu, digest}).out);
  EXPECT_EQ(report.at("threads").at(0).at("innermost"), "write_to");
  EXPECT_TRUE(report.at("threads").size() == 5000 || report.at("lost") > 0);
  int whole = 0;
  for (const Json& thread : report.at("threads")) {
    if (thread.at("crashed") || thread.at("cut")) continue;
    ASSERT_EQ(thread.at("depth"), std::stoi(thread.at("name").get<std::string>()) + 1);
    whole++;
  }
  // This many fit the budget even if the collector reads nothing until the last has died.
  EXPECT_GT(whole, 2000);
}

TEST_F(HardCase, ThirtyTwoBitProcessHasItsFaultAndSaysThatItHasNoStack) {
  ASSERT_EQ(
      run(shell("as --32 -o app.o " + tests_dir + "/programs/thirty_two_bit.s && ld -m elf_i386 -o app app.o")).status,
      0);
  const Traced traced = trace_unharmed({"./app"});
  EXPECT_EQ(traced.incident().at("address"), "0x90");
  EXPECT_THAT(functions(traced.crashed_thread()), IsEmpty());
  EXPECT_THAT(traced.crashed_thread().at("stack_cut").get<std::string>(), HasSubstr("32-bit"));
}

TEST_F(HardCase, UnderGdbBreakpointsAreNoIncidentAndTheCrashIsOne) {
  const Traced traced = trace({"gdb", "-nx", "-batch", "-ex", "break main", "-ex", "run", "-ex", "stepi", "-ex",
                               "continue", "-ex", "backtrace", "-ex", "continue", program("null_write")});
  EXPECT_THAT(traced.out, says("Breakpoint 1, main"));
  EXPECT_THAT(traced.out, says("Program terminated with signal SIGSEGV"));
  // gdb tries out ptrace on children of its own, and kills them.
  std::vector<Json> crashes;
  std::ranges::copy_if(traced.report.at("incidents"), std::back_inserter(crashes),
                       [](const Json& incident) { return incident.at("comm") != "gdb"; });
  ASSERT_EQ(crashes.size(), 1U) << traced.err;
  EXPECT_EQ(crashes[0].at("address"), "0x10");
  EXPECT_TRUE(has_frames(crashes[0].at("threads").at(0), {"update", "main"}));
}

TEST_F(HardCase, SeccompSeesNoCallOfOurs) {
  const Traced healthy = trace_unharmed({program("under_seccomp"), "exit"});
  EXPECT_EQ(healthy.status, 0);
  EXPECT_THAT(healthy.report.at("incidents"), IsEmpty());
  const Traced faulted = trace_unharmed({program("under_seccomp"), "fault"});
  EXPECT_EQ(faulted.incident().at("address"), "0xa0");
  EXPECT_TRUE(has_frames(faulted.crashed_thread(), {"write_to", "main"}));
}

TEST_F(HardCase, KillBySeccompBlamesNoProcess) {
  const Traced filtered = trace_unharmed({program("under_seccomp"), "filter"});
  EXPECT_EQ(filtered.incident().at("signal"), "SIGSYS");
  EXPECT_THAT(values_of(filtered.incident().at("findings"), "summary"), ElementsAre(HasSubstr("seccomp")));
  // Strict mode ends the thread with no signal sent.
  const Traced strict = trace_unharmed({program("under_seccomp"), "strict"});
  EXPECT_THAT(strict.incident().at("findings"), IsEmpty());
  EXPECT_THAT(strict.err, says("SIGKILL; its origin was not captured"));
}

TEST_F(HardCase, CoreFileIsAsItIsUntraced) {
  ASSERT_EQ(read_file("/proc/sys/kernel/core_pattern"), "core\n");
  const Words job = shell("ulimit -c unlimited; echo | setarch -R " + program("many_threads") + " 4");
  const Words read_core = shell("gdb -nx -batch -ex 'thread apply all backtrace' " + program("many_threads") +
                                " core* 2>&1 | grep '^#' | sed 's/ (.*//' | sort; rm core*");
  run(job);
  const std::string untraced = run(read_core).out;
  const Traced traced = trace(job);
  EXPECT_THAT(untraced, HasSubstr("write_to"));
  EXPECT_EQ(run(read_core).out, untraced);
  EXPECT_EQ(traced.incident().at("threads").size(), 4U);
  EXPECT_TRUE(has_frames(traced.crashed_thread(), {"write_to", "main"}));
  EXPECT_NO_THROW(thread_in(traced.incident(), "descend"));
}

TEST_F(HardCase, SixtyFourRanksCrashingTogetherAreSixtyFourIncidents) {
  const Traced traced = trace_unharmed({program("ranks_crash_together")});
  EXPECT_EQ(traced.out, "64 crashed\n");
  std::set<int> ranks;
  for (const Json& incident : traced.report.at("incidents")) {
    const int rank = incident.at("rank");
    EXPECT_TRUE(ranks.insert(rank).second);
    EXPECT_EQ(incident.at("address"), hex(8UL * rank));
    EXPECT_TRUE(has_frames(incident.at("threads").at(0), {"write_to", "train"}));
    EXPECT_TRUE(has_frames(incident.at("threads").at(2), {"sleep_for_ever"}));
  }
  EXPECT_EQ(ranks.size(), 64U);
}

TEST_F(HardCase, TwoCollectorsGiveTheSameReport) {
  Subprocess job({program("many_threads"), "5"});
  job.wait_for("ready");
  const auto first = attach(job);
  Subprocess second({trace_gpu, "--json", "-o", "second.tgpu", "-p", std::to_string(job.pid())});
  second.wait_for("trace-gpu: tracing ");
  job.type("x");
  EXPECT_EQ(job.finish().status, 139);
  const Json one = finish(*first).incident();
  const Json other = Json::parse(second.finish().out).at("incidents").at(0);
  EXPECT_EQ(one.at("address"), "0x30");
  for (const char* key : {"pid", "address", "signature", "findings"}) EXPECT_EQ(one.at(key), other.at(key));
  ASSERT_EQ(one.at("threads").size(), 5U);
  for (int i = 0; i < 5; i++) EXPECT_EQ(one.at("threads").at(i).at("frames"), other.at("threads").at(i).at("frames"));
}

TEST_F(HardCase, CollectorStoppedMidCrashHoldsNothingUpAndReportsLater) {
  Subprocess job(shell("read x; exec " + program("pauses_mid_crash")));
  const auto tracer = attach(job);
  job.type("\n");
  job.wait_for("ready");
  tracer->signal(SIGSTOP);
  job.type("x");
  EXPECT_EQ(job.finish().status, 139);
  tracer->signal(SIGCONT);
  const Traced traced = finish(*tracer);
  EXPECT_EQ(traced.incident().at("address"), "0xb0");
  EXPECT_TRUE(has_frames(traced.crashed_thread(), {"write_to", "main"}));
}

TEST_F(HardCase, CollectorKilledMidCrashLeavesTheCrashAsItWasAndAFileThatSaysItIsCut) {
  const auto tracer = launch(shell(program("pauses_mid_crash") + "; echo $? > status"));
  tracer->wait_for("ready");
  wait_until("the recording to have its name", [] { return std::filesystem::exists("trace.tgpu"); });
  tracer->signal(SIGKILL);
  tracer->finish();
  tracer->type("x");
  wait_until("the job to die of its fault", [] { return read_file("status") == "139\n"; });
  const Outcome report = run({trace_gpu, "report", "trace.tgpu"});
  EXPECT_EQ(report.status, 0);
  EXPECT_THAT(report.out, says("The recording ends before the trace did"));
}

TEST_F(HardCase, ThousandCrashesInARowUnderLoadAreAThousandIncidents) {
  const Traced traced = trace({program("crashes_in_a_row"), "1000"});
  const Json& incidents = traced.report.at("incidents");
  EXPECT_EQ(traced.status, 0);
  ASSERT_EQ(incidents.size(), 1000U) << traced.report.at("recordings");
  for (std::size_t i = 0; i < incidents.size(); i++) {
    ASSERT_EQ(incidents[i].at("address"), hex(i));
    ASSERT_TRUE(has_frames(incidents[i].at("threads").at(0), {"write_to", "main"})) << i;
  }
}

}  // namespace
}  // namespace tracegpu::test
