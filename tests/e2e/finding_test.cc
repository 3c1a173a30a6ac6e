// For each rule, a small program or a CUDA scenario, and a near miss. case_test.cc has the failures of real software.
#include <csignal>

#include "arch/cpu.h"
#include "cuda_harness.h"

namespace tracegpu::test {
namespace {

struct Expected {
  std::string name;
  Words command;
  std::string first;       // "id confidence", or the id alone; empty for no finding at all
  std::string says = {};   // in the text report
  std::string never = {};  // an id that must not be among the findings
};

// Shown in place of the struct's bytes.
void PrintTo(const Expected& expected, std::ostream* out) { *out << expected.name; }  // NOLINT: GoogleTest's name

void check(const Traced& traced, const Expected& expected) {
  SCOPED_TRACE(expected.name + "\n" + traced.err);
  const Json& findings = traced.incident().at("findings");
  Words found;
  for (const Json& finding : findings) {
    found.push_back(finding.at("id").get<std::string>() + " " + finding.at("confidence").get<std::string>());
    EXPECT_NE(finding.at("advice"), "");
    EXPECT_NE(finding.at("id"), expected.never);
  }
  if (expected.first.empty()) {
    EXPECT_THAT(found, IsEmpty());
    EXPECT_THAT(traced.err, says("Cause: not known"));
  } else {
    EXPECT_THAT(found.empty() ? "" : found[0], testing::StartsWith(expected.first));
  }
  EXPECT_THAT(traced.err, says(expected.says));
}

Words workload(const std::string& name, const Words& variables = {}) {
  return Words{"env"} + variables + Words{tests_dir + "/workloads/" + name + "/run.sh"};
}

Words variant(const std::string& group, const std::string& name) { return {program("causes_" + group), name}; }

Words on_small_tmpfs(const Words& command) {
  return Words{"unshare", "--mount", "sh", "-c", R"(mount -t tmpfs -o size=1m small . && cd "$PWD" && exec "$@")",
               "sh"} +
         command;
}

Words in_python(const std::string& name) {
  return {"/usr/bin/python3", tests_dir + "/python/circumstances.py", BUILD_DIR "/tests/libraries", name};
}

Words cuda_cause(const std::string& name) { return {cuda_jobs + "/cuda_causes", name}; }

class Findings : public EndToEnd, public testing::WithParamInterface<Expected> {};

TEST_P(Findings, FirstIs) {
  const Traced traced = trace(GetParam().command);
  if (traced.status == 77) GTEST_SKIP() << "this machine cannot have that failure: " << traced.err;
  check(traced, GetParam());
}

const auto by_name = [](const testing::TestParamInfo<Expected>& info) { return info.param.name; };

const Expected programs[] = {
    {"LockHeldAtFork", variant("of_fork", "lock"), "thread-lost-in-fork observed", "as its owner"},
    {"LockOfTheChildsOwn", variant("of_fork", "own-lock"), "killed observed", "", "thread-lost-in-fork"},
    {"ChildKilledInItsSleep", variant("of_fork", "sleep"), "killed observed", "waiting in " + cpu::pause,
     "thread-lost-in-fork"},
    {"ChildWithABugOfItsOwn", variant("of_fork", "null"), "null-pointer observed", "", "thread-lost-in-fork"},
    {"DontFork", variant("of_fork", "pinned"), "memory-lost-in-fork observed", "MADV_DONTFORK"},
    {"CopiedAndFreed", variant("of_fork", "copied-and-freed"), "use-after-unmap observed", "", "memory-lost-in-fork"},
    {"NoRoomForDescriptors", variant("with_descriptors", "no-room"), "fds-dropped likely", "no room"},
    {"DescriptorsDelivered", variant("with_descriptors", "delivered"), "null-pointer", "", "fds-dropped"},
    {"DescriptorLeak", variant("with_descriptors", "leak"), "fd-limit likely", "device"},
    {"NearTheDescriptorLimit", variant("with_descriptors", "near"), "null-pointer", "", "fd-limit"},
    {"WriteToAConstant", variant("in_memory", "constant"), "no-access-mapping observed", "read-only"},
    {"GuardPageOfNoStack", variant("in_memory", "guard-page"), "no-access-mapping", "", "stack-overflow"},
    {"WildPointer", variant("in_memory", "wild"), ""},
    {"WildStackPointer", variant("in_memory", "wild-stack-pointer"), ""},
    {"NonCanonicalPointer", {program("non_canonical")}, "corrupt-pointer likely", "0xdeadbeef"},
    {"UnmappedByASibling", {program("use_after_unmap")}, "use-after-unmap observed", "release_buffer"},
    {"OverrunIntoAHole", variant("in_memory", "overrun-into-a-hole"), "out-of-bounds likely", "past the end",
     "use-after-unmap"},
    {"CallAfterDlclose", variant("in_memory", "dlclose"), "code-unloaded observed", "libzstd"},
    {"FreedDataCalled", variant("in_memory", "freed-data-called"), "use-after-unmap", "", "code-unloaded"},
    {"LargeFrame", Words{"prlimit", "--stack=8388608"} + variant("in_memory", "large-frame"), "stack-overflow"},
    {"Recursion",
     {program("overflow_without_signal_stack")},
     "stack-overflow observed",
     "descend",
     "no-access-mapping"},
    {"NullCallback", {program("null_call")}, "null-pointer observed", "null function pointer"},
    {"ForeignInstruction", {program("foreign_instruction")}, "illegal-instruction observed", "needs avx512er"},
    {"CompilersTrap", {program("each_signal"), "SIGILL"}, "illegal-instruction observed", "on purpose"},
    {"DivisionByZero", {program("each_signal"), "SIGFPE"}, "division-by-zero"},
    {"SmallTmpfs", on_small_tmpfs(variant("in_files", "fill")), "filesystem-full observed", "1 MiB"},
    {"Truncated", on_small_tmpfs(variant("in_files", "truncated")), "mapped-file-changed likely", "",
     "filesystem-full"},
    {"NeverLongEnough", on_small_tmpfs(variant("in_files", "never-long-enough")), ""},
    {"Race", variant("with_threads", "race"), "concurrent-access possible", "update_list"},
    {"IdleSiblings", variant("with_threads", "idle-siblings"), "null-pointer", "", "concurrent-access"},
    {"RunningAtExit", variant("with_threads", "exit"), "crash-at-shutdown likely"},
    {"FailureOfExitItself", variant("with_threads", "exit-itself"), ""},
    {"Timeout",
     {"timeout", "--foreground", "-s", "KILL", "0.2", "sleep", "100"},
     "killed observed",
     "timeout",
     "oom-kill"},
    {"Seccomp", {program("each_signal"), "SIGSYS"}, "killed observed", "seccomp"},
    {"CpuLimit", Words{"prlimit", "--cpu=1"} + shell("while :; do :; done"), "killed likely", "CPU time"},
    {"OwnAbort", {program("each_signal"), "SIGABRT"}, ""},
    {"IndexIntoAFreedNeighbour", variant("of_addresses", "index-into-freed"), "out-of-bounds likely",
     "element 393216 is past the end", "use-after-unmap"},
    {"IndexIntoTheFreedBufferItself", variant("of_addresses", "index-in-freed"), "use-after-unmap observed", "",
     "out-of-bounds"},
    {"NegativeIndex", variant("of_addresses", "negative-index"), "out-of-bounds likely", "before the start"},
    {"IndexIntoReadOnlyMemory", variant("of_addresses", "index-into-constant"), "out-of-bounds likely", "",
     "no-access-mapping"},
    {"IndexIntoANullArray", variant("of_addresses", "null-array"), "null-pointer likely", "indexed an array",
     "out-of-bounds"},
    {"CopyThatIsTooLong", variant("of_addresses", "long-copy"), "out-of-bounds likely", "a copy or a fill"},
    {"CopyIntoAFreedNeighbour", variant("of_addresses", "copy-into-freed"), "use-after-unmap", "", "out-of-bounds"},
    {"LoopThatRunsOn", variant("of_addresses", "endless-loop"), "out-of-bounds likely", "past the end"},
    {"PointerInAnInt", variant("of_addresses", "truncated"), "truncated-pointer likely", "upper half restored"},
    {"NumberThatIsNoPointer", variant("of_addresses", "number"), ""},
    {"TextForAPointer", variant("of_addresses", "text"), "corrupt-pointer likely", "checkpoi"},
    {"NumbersForAPointer", variant("of_addresses", "weights"), "corrupt-pointer likely", "floating-point"},
    {"OverflowOnTheStack", variant("of_addresses", "smashed-stack"), "corrupt-pointer likely", "return address"},
    {"MisalignedVector", variant("of_addresses", "misaligned"), "misaligned-access observed", "4 bytes past"},
    {"VectorAtAWildAddress", variant("of_addresses", "wild-vector"), ""},
    {"RemainderByZero", variant("of_addresses", "zero-divisor"), "division-by-zero observed", "the divisor was 0"},
    {"QuotientTooLarge", variant("of_addresses", "large-quotient"), "division-overflow observed", "",
     "division-by-zero"},
    {"FloatingPointTrap", variant("of_addresses", "float-trap"), "floating-point-trap observed", "divided by zero"},
    {"FreeOfAWildPointer", variant("of_addresses", "wild-free"), "crash-in-allocator likely", "invalid pointer"},
    {"ExitHandlerUsesWhatIsGone", variant("of_addresses", "exit-handler"), "crash-in-exit-handler likely", "flush_log"},
    {"ApiCallWithoutTheGil", in_python("without_gil"), "python-without-gil likely", "PyDict_New"},
    {"ApiCallWithTheGilAndANullObject", in_python("with_gil"), "null-pointer", "", "python-without-gil"},
    {"ReferenceDroppedTwice", in_python("reference_dropped"), "python-object-corrupt"},
    {"BadAddressGivenToCtypes", in_python("bad_address"), "", "", "python-object-corrupt"},
    {"CallbackThatWasCollected", in_python("collected_callback"), "callback-collected"},
    {"CrashInALiveCallback", in_python("live_callback"), "null-pointer", "", "callback-collected"},
    {"HandleWithNoRestype", in_python("no_restype"), "truncated-pointer likely", "restype"},
    {"SymbolInTwoLibraries", in_python("one_symbol"), "library-clash likely", "by load_reader (circumstances.py"},
    {"SymbolsKeptApart", in_python("symbols_apart"), "null-pointer", "", "library-clash"},
    {"TwoStringAbis", in_python("two_abis"), "library-clash likely", "_GLIBCXX_USE_CXX11_ABI=0"},
    {"TwoOpenMpRuntimes", in_python("two_runtimes"), "null-pointer", "two copies of one runtime"},
    {"EnvironmentChangedBesideAReader", variant("with_threads", "environment"), "not-thread-safe likely", "setenv"},
    {"GetenvOfANullName", variant("with_threads", "null-name"), "null-pointer", "", "not-thread-safe"},
};
INSTANTIATE_TEST_SUITE_P(Programs, Findings, testing::ValuesIn(programs), by_name);

const Expected on_cuda_doubles[] = {
    {"DevicePointerRead", cuda_cause("device-pointer"), "device-pointer-on-host observed", "cuMemAlloc"},
    {"PinnedMemoryIsFine", cuda_cause("pinned-then-null"), "null-pointer", "", "device-pointer-on-host"},
    {"AllocationInAChild", cuda_cause("child-allocates"), "cuda-after-fork likely", "cuInit"},
    {"ChildThatLeavesCudaAlone", cuda_cause("child-null"), "null-pointer", "", "cuda-after-fork"},
    {"DestroyedStreamSynchronized", cuda_cause("stale-stream"), "cuda-stale-handle observed", "cuStreamDestroy"},
    {"HandleGivenOutAgain", cuda_cause("reused-stream"), "null-pointer", "", "cuda-stale-handle"},
    {"ErrorThatIsNotSticky", cuda_cause("plain-error"), "null-pointer", "", "cuda-sticky-error"},
};

class CudaFindings : public CudaTest, public testing::WithParamInterface<Expected> {};

TEST_P(CudaFindings, FirstIs) { check(trace(GetParam().command), GetParam()); }

INSTANTIATE_TEST_SUITE_P(Doubles, CudaFindings, testing::ValuesIn(on_cuda_doubles), by_name);

using Diagnosis = EndToEnd;

TEST_F(Diagnosis, SetRaceIsNamedWheneverASiblingWasInTheCode) {
  const Traced traced = trace_race(workload("set-race"));
  const Json& threads = traced.incident().at("threads");
  const bool seen =
      std::any_of(threads.begin() + 1, threads.end(), [](const Json& t) { return bool(has_frames(t, {"evaluate"})); });
  check(traced, {"SetRace", {}, seen ? "concurrent-access likely" : "null-pointer"});
}

TEST_F(Diagnosis, PythonFramesAreMergedInCallOrder) {
  const Traced pool = trace(workload("fork-threadpool"));
  EXPECT_TRUE(has_frames(pool.crashed_thread(), {"context_destroy", "CompilerContext.__del__", "Samples.__getitem__"}));
  EXPECT_TRUE(has_frames(pool.incident().at("fork"), {"Popen._launch", "<module>"}));
  EXPECT_TRUE(has_frames(trace_race(workload("dask-thread")).crashed_thread(), {"at::native::sum", "evaluate"}));
}

TEST_F(Diagnosis, OomVictimOfAnotherProcessHasItsPythonStack) {
  const Cgroup cgroup("memory");
  cgroup.limit_memory("64M");
  // The victim is the one that volunteers, and not the one that grows.
  const std::string script =
      "import os, subprocess\ndef wait():\n    child = subprocess.Popen(['sh', '-c', 'read x; exec " +
      program("fills_memory") +
      "'], stdin=-1)\n    open('/proc/self/oom_score_adj', 'wb', 0).write(b'1000')\n"
      "    child.communicate(b'x')\nwait()";
  const Traced traced = trace(cgroup.entering({"/usr/bin/python3", "-c", script}));
  const Json& victim = traced.report.at("incidents").at(0);
  EXPECT_EQ(victim.at("findings").at(0).at("id"), "oom-kill");
  EXPECT_THAT(victim.at("findings").at(0).dump(),
              testing::AllOf(HasSubstr("64 MiB"), testing::ContainsRegex("fills_memory .pid [0-9]+. was allocating"),
                             HasSubstr("(the victim)")));
  EXPECT_TRUE(has_frames(victim.at("threads").at(0), {"wait", "<module>"}));
}

TEST_F(Diagnosis, HealthyLoaderIsNoIncidentAndNorIsCtrlC) {
  const Words job{"/usr/bin/python3", tests_dir + "/python/healthy_loader.py"};
  const Traced healthy = trace(job);
  EXPECT_EQ(healthy.out, "ready 64\n");
  EXPECT_THAT(healthy.report.at("incidents"), IsEmpty());

  Subprocess endless(job + Words{"for-ever"});
  endless.wait_for("ready");
  const auto tracer = attach(endless);
  // Python drops a KeyboardInterrupt that comes inside a finalizer, so a user too may have to press it again.
  wait_until("Ctrl-C to end the job",
             [&] { return kill(-endless.pid(), SIGINT) != 0 || usleep(500000) != 0 || !endless.running(); });
  EXPECT_THAT(finish(*tracer).report.at("incidents"), IsEmpty());
}

TEST_F(Diagnosis, SignatureIsTheSameForTheSameFailureOnly) {
  std::string script;
  for (const char* name : {"null_write", "overflow_without_signal_stack", "null_call"})
    script += program(name) + "; " + program(name) + "; ";
  const Words signatures = values_of(trace(shell(script)).report.at("incidents"), "signature");
  ASSERT_EQ(signatures.size(), 6U);
  for (std::size_t i = 0; i < signatures.size(); i++) EXPECT_EQ(std::ranges::count(signatures, signatures[i]), 2) << i;
}

}  // namespace
}  // namespace tracegpu::test
