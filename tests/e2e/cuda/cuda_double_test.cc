// CUDA on the doubles of tests/cuda, for all that needs a call to succeed.
#include <csignal>
#include <regex>
#include <set>

#include "cuda_harness.h"

namespace tracegpu::test {
namespace {

using testing::SizeIs;

void collect_ids(const Json& json, std::set<int>& ids) {
  if (!json.is_structured()) return;
  if (json.contains("tid")) ids.insert(json.at("tid").get<int>());
  for (const Json& inner : json) collect_ids(inner, ids);
}

// Takes out what differs between two runs, and the results that uprobes cannot know. Ids become their ranks.
void make_comparable(Json& json, const std::set<int>& ids) {
  static const std::regex only_queued("cuLaunch.*|cuMemcpy.*|cuEventRecord|cuInit");
  const auto is_only_queued = [](const Json& call) {
    return std::regex_match(call.at("call").get<std::string>(), only_queued);
  };
  const auto rank = [&](Json& id) { id = std::distance(ids.begin(), ids.find(id.get<int>())); };
  if (!json.is_structured()) return;
  if (json.is_object()) {
    for (const char* key : {"before_s", "site", "recorder", "why", "init_result", "in_flight", "dropped"})
      json.erase(key);
    if (json.contains("result") && is_only_queued(json)) json["result"] = json["error"] = nullptr;
    if (json.contains("failures")) std::erase_if(json["failures"].get_ref<Json::array_t&>(), is_only_queued);
    for (const char* key : {"pid", "tid"}) {
      if (json.contains(key)) rank(json[key]);
    }
    if (json.contains("used_by")) {
      std::ranges::for_each(json["used_by"], rank);
      std::sort(json["used_by"].begin(), json["used_by"].end());
    }
  }
  for (Json& inner : json) make_comparable(inner, ids);
}

Json timeline_of(const Traced& traced) {
  Json timeline{{"processes", traced.report.at("cuda_processes")}};
  for (const Json& incident : traced.report.at("incidents")) {
    const Json& in_flight = incident.at("threads").at(0).at("cuda").at("in_flight");
    timeline["incidents"] += {incident.at("kind"), incident.at("cuda"), incident.at("cuda_error"), in_flight};
  }
  std::set<int> ids;
  collect_ids(timeline, ids);
  make_comparable(timeline, ids);
  return timeline;
}

class BothRecorders : public CudaTest {
 protected:
  static void compare(const Words& job, const std::function<void(const Traced&)>& expect) {
    std::vector<Json> timelines;
    for (const std::string mode : {"cupti", "uprobes", "auto"}) {
      SCOPED_TRACE(mode);
      if (mode == "auto") inject_library();
      const Traced traced = trace(job, {"--cuda", mode});
      EXPECT_EQ(traced.report.at("lost_events"), 0);
      ASSERT_THAT(traced.report.at("cuda_processes"), Not(IsEmpty())) << traced.err;
      EXPECT_THAT(values_of(traced.report.at("cuda_processes"), "recorder"),
                  testing::Each(mode == "auto" ? "cupti" : mode));
      expect(traced);
      timelines.push_back(timeline_of(traced));
      EXPECT_EQ(Json::diff(timelines.front(), timelines.back()).dump(), "[]");
    }
  }
};

TEST_F(BothRecorders, DestroyedStreamIsUsedAgain) {
  compare(scenario("stale_stream"), [](const Traced& traced) {
    expect_stale_stream(traced);
    expect_cause(traced, "cuda-stale-handle");
    EXPECT_EQ(traced.incident().at("cuda").at("stale_uses").at(0).at("object").at("generation"), 1);
    EXPECT_EQ(traced.crashed_thread().at("cuda").at("in_flight").at("call"), "cuLaunchKernel");
  });
}

TEST_F(BothRecorders, FourThreadsUseOneStream) { compare(scenario("shared_stream"), expect_shared_stream); }
TEST_F(BothRecorders, StickyErrorIsOneIncident) { compare(scenario("sticky_error"), expect_sticky_error); }
TEST_F(BothRecorders, CudaAfterFork) { compare(scenario("after_fork"), expect_after_fork); }

TEST_F(BothRecorders, ThreadsThatEndTogetherAllKeepTheirCalls) {
  compare(scenario("end_together"), [](const Traced& traced) {
    int launchers = 0;
    for (const Json& thread : first_cuda_process(traced).at("threads"))
      launchers += static_cast<int>(std::ranges::count(values_of(thread.at("recent"), "call"), "cuLaunchKernel"));
    EXPECT_EQ(launchers, 32);
  });
}

TEST_F(BothRecorders, ImportIsJoinedToItsExport) {
  compare(scenario("exported_handle"), [](const Traced& traced) {
    expect_exported_handle(traced);
    EXPECT_THAT(traced.report.at("fd_transfers"), SizeIs(1));
  });
}

TEST_F(BothRecorders, OpenMpiCopiesIntoAnotherDevicesMemory) {
  compare(mpi_job(folder()), [](const Traced& traced) { expect_device_pointer(traced, 1); });
}

TEST_F(BothRecorders, ObjectsOfEveryKindAreModelled) {
  compare(scenario("many_objects"), [](const Traced& traced) {
    const Json& process = traced.report.at("cuda_processes").at(0);
    EXPECT_THAT(values_of(process.at("live"), "kind"),
                ElementsAre("context", "stream", "stream", "module", "pinned memory", "device memory"));
    EXPECT_THAT(values_of(process.at("destroyed"), "kind"), ElementsAre("device memory", "event", "context", "stream"));
    EXPECT_THAT(process.at("stale_uses"), IsEmpty());
    const Json& thread = process.at("threads").at(0);
    EXPECT_THAT(thread.at("context_stack"), SizeIs(2));
    EXPECT_THAT(values_of(thread.at("recent"), "call"), Not(Contains("cuStreamQuery")));
    for (const Json& call : thread.at("recent"))
      EXPECT_EQ(call.contains("captured"), call.at("call") == "cuLaunchKernelEx");
  });
}

// This suite runs on the guest kernels too.
using Uprobes = CudaTest;

TEST_F(Uprobes, CrashUnderAProbeKeepsTheApplicationFrames) {
  const Traced traced = trace(scenario("stale_synchronize"), {"--cuda", "uprobes"});
  EXPECT_TRUE(has_frames(traced.crashed_thread(), {"cuStreamSynchronize", "stale_synchronize", "main"}));
  EXPECT_EQ(traced.crashed_thread().at("cuda").at("in_flight").at("call"), "cuStreamSynchronize");
  EXPECT_THAT(traced.incident().at("cuda").at("stale_uses"), SizeIs(1));
  EXPECT_THAT(traced.incident().at("cuda").at("gaps"), IsEmpty());
}

TEST_F(Uprobes, ErrorFromACopyIsSeenThroughTheDriversLog) {
  const Traced traced = trace(error_job("item"), {"--cuda", "uprobes"});
  const Json& error = traced.incident().at("cuda_error");
  EXPECT_EQ(error.at("call").at("call"), "cuMemcpyDtoHAsync");
  EXPECT_THAT(values_of(error.at("unsynchronized"), "call"), ElementsAre("cuLaunchKernel"));
  EXPECT_TRUE(has_frames(traced.crashed_thread(), {"cuMemcpyDtoHAsync", "item", "main"}));
}

TEST_F(Uprobes, OnePerfEventForEachProbeGivesTheSameCalls) {
  const Json timeline = timeline_of(trace(scenario("many_objects"), {"--cuda", "uprobes"}));
  EXPECT_THAT(timeline.at("processes").at(0).at("threads").at(0).at("recent"), SizeIs(23));
  EXPECT_EQ(timeline_of(trace(scenario("many_objects"), {"--cuda", "uprobes", "--without", "uprobe-multi"})), timeline);
}

TEST_F(Uprobes, WithNoReturnProbesNothingIsCalledStale) {
  const Traced traced = trace(scenario("stale_stream"), {"--cuda", "uprobes", "--without", "return-probes"});
  EXPECT_EQ(traced.crashed_thread().at("cuda").at("in_flight").at("call"), "cuLaunchKernel");
  EXPECT_THAT(values_of(traced.crashed_thread().at("cuda").at("recent"), "result"), testing::Each(""));
  EXPECT_THAT(traced.incident().at("cuda").at("stale_uses"), IsEmpty());
  EXPECT_THAT(traced.err, says("Gap: results and new handles are unknown"));
}

TEST_F(Uprobes, HungJobShowsItsCallAndSurvivesTheDetach) {
  Subprocess job(scenario("hang"));
  job.wait_for("set up");
  const auto tracer = attach(job);
  job.type("x");
  const auto cpu_ns = [&] {
    return std::stoll(read_file("/proc/" + std::to_string(job.pid()) + "/schedstat").value());
  };
  wait_until("it spins", [&, before = cpu_ns()] { return cpu_ns() > before + 200'000'000; });
  tracer->signal(SIGINT);
  const Traced traced = finish(*tracer);
  EXPECT_THAT(traced.out, says("inside cuStreamSynchronize"));
  EXPECT_THAT(traced.out, says("calls before the trace were not seen"));
  EXPECT_TRUE(
      has_frames(traced.report.at("living").at(0).at("threads").at(0), {"cuStreamSynchronize", "hang", "main"}));
  EXPECT_EQ(objects_of(traced.report.at("cuda_processes").at(0), "stream").at(0).at("older_than_trace"), true);
  EXPECT_TRUE(job.running());
}

TEST_F(Uprobes, ForkedChildIsFollowedAfterTheProbesWereNarrowed) {
  const auto tracer = launch(scenario("paused_child") + Words{"wait"}, {"--cuda", "uprobes", "-v"});
  tracer->wait_for("ready");
  EXPECT_EQ(run(scenario("shared_stream")).status, 0);
  tracer->type("x");
  tracer->wait_for("cuInit() = CUDA_ERROR_NOT_INITIALIZED");
  tracer->type("x");
  const Traced traced = finish(*tracer);
  EXPECT_THAT(values_of(traced.crashed_thread().at("cuda").at("recent"), "call"),
              ElementsAre("cuInit", "cuLaunchKernel"));
}

TEST_F(Uprobes, UntracedJobIsNotRecordedAndEndsTheProbesForAllPids) {
  const auto tracer = launch(scenario("stale_stream") + Words{"wait"}, {"--cuda", "uprobes"});
  tracer->wait_for("ready");
  // A probe shows as a breakpoint in a private copy of its page, and gdb reads what the process would run.
  const Words first_bytes{
      "gdb", "-q", "-batch", "-ex", "break main", "-ex", "run", "-ex", "x/16xb cuLaunchKernel", scenario("")[0]};
  const bool guest = getenv("TRACE_GPU_GUEST") != nullptr;  // where gdb is too slow
  if (!guest) {
    ASSERT_THAT(run(first_bytes).out, HasSubstr("0xcc"));
  }
  EXPECT_EQ(run(scenario("shared_stream")).status, 0);
  if (!guest) wait_until("the probe has gone", [&] { return run(first_bytes).out.find("0xcc") == std::string::npos; });
  tracer->type("x");
  const Traced traced = finish(*tracer);
  EXPECT_THAT(traced.report.at("cuda_processes"), SizeIs(1));
  const Words calls = values_of(traced.crashed_thread().at("cuda").at("recent"), "call");
  EXPECT_EQ(std::ranges::count(calls, "cuLaunchKernel"), 2) << traced.err;
}

// ctest lists this suite only for the guests.
using KernelLog = CudaTest;

TEST_F(KernelLog, XidLinesAreFoldedAndExplained) {
  if (getenv("TRACE_GPU_GUEST") == nullptr) GTEST_SKIP() << "it writes to the kernel log, so it runs only in a guest";
  const Traced traced =
      trace(shell("for i in 1 2 3; do echo \"NVRM: Xid (PCI:0000:3b:00): 31, pid=$$, name=job, MMU Fault\" > "
                  "/dev/kmsg; done; exec " +
                  scenario("")[0] + " stale_stream"));
  const Json& xids = traced.incident().at("cuda").at("xids");
  ASSERT_THAT(xids, SizeIs(1));
  EXPECT_EQ(xids.at(0).at("count"), 3);
  EXPECT_EQ(xids.at(0).at("pid"), traced.incident().at("pid"));
  EXPECT_THAT(traced.err, says("Xid 31 on GPU 0000:3b:00"));
}

using Recorders = CudaTest;

// The job sees only its own copy of the doubles, in a tmpfs, and has pids of its own.
Words in_container(const std::string& variables, const std::string& name) {
  return Words{"unshare", "--pid", "--fork", "--mount-proc"} +
         shell("mkdir lib && mount -t tmpfs none lib && cp " + doubles +
               "/*.so.* lib && exec env LD_LIBRARY_PATH=$PWD/lib " + variables + " " + scenario("")[0] + " " + name +
               " wait");
}

TEST_F(Recorders, LibraryInAContainerIsFoundLateAndTheGapIsReported) {
  use_libraries("");
  const auto tracer = launch(in_container("", "stale_stream"), {"-v"});
  tracer->wait_for("CUDA recorder: uprobes");
  tracer->type("x");
  const Traced traced = finish(*tracer);
  expect_stale_stream(traced);
  EXPECT_THAT(traced.err, says("after libcuda was loaded"));
}

TEST_F(Recorders, AttachFindsTheInjectedLibraryInAContainer) {
  Subprocess job(in_container("CUDA_INJECTION64_PATH=" + injected_library, "paused_stale_stream"));
  job.type("x");
  job.wait_for("set up");
  const auto tracer = attach(job);
  job.type("x");
  const Traced traced = finish(*tracer);
  expect_stale_stream(traced);
  const Json& cuda = traced.report.at("cuda_processes").at(0);
  EXPECT_EQ(cuda.at("recorder"), "cupti");
  EXPECT_EQ(objects_of(cuda, "context").at(0).at("older_than_trace"), true);
  EXPECT_EQ(objects_of(cuda, "context").at(0).at("device"), 0);
  EXPECT_THAT(values_of(cuda.at("threads"), "tid"),
              Contains(cuda.at("stale_uses").at(0).at("object").at("destroyed").at("tid").dump()));
}

// The collector is stopped, so the process has gone before its mappings can be looked at.
TEST_F(Recorders, ShortLifeInAnotherNetworkNamespaceKeepsItsRecorder) {
  inject_library();
  const auto tracer =
      launch(Words{"unshare", "--net"} + shell("echo $$ > pid; printenv TRACE_GPU_CUDA_SOCKET > name; exec " +
                                               scenario("")[0] + " stale_stream wait"));
  tracer->wait_for("ready");
  tracer->signal(SIGSTOP);
  tracer->type("x");
  const std::string status = "/proc/" + std::to_string(std::stoi(read_file("pid").value())) + "/status";
  wait_until("the job to die", [&] { return read_file(status).value().find("zombie") != std::string::npos; });
  tracer->signal(SIGCONT);
  const Traced traced = finish(*tracer);
  expect_stale_stream(traced);
  EXPECT_EQ(traced.incident().at("cuda").at("recorder"), "cupti");
  EXPECT_THAT(traced.report.at("fd_transfers"), IsEmpty());
  EXPECT_THAT(traced.report.at("fd_send_failures"), IsEmpty());
  EXPECT_EQ(run(shell("test -s name && test ! -e /tmp/.$(cat name)")).status, 0) << "the socket was left behind";
}

TEST_F(Recorders, WithBothRecordersCuptisObjectsHaveTheLinesThatMadeThem) {
  inject_library();
  const Json cuda = trace(scenario("stale_stream")).incident().at("cuda");
  EXPECT_EQ(cuda.at("recorder"), "cupti");
  EXPECT_THAT(cuda.at("stale_uses").at(0).at("object").at("made").at("site"), HasSubstr("new_stream (job.h:"));
}

TEST_F(Recorders, UprobesTakeOverWhenTheJobHasItsOwnProfiler) {
  inject_library();
  const Traced traced = trace(scenario("own_profiler"));
  expect_stale_stream(traced);
  EXPECT_EQ(traced.incident().at("cuda").at("recorder"), "uprobes");
  EXPECT_THAT(trace(scenario("own_profiler"), {"--cuda", "cupti"}).incident().at("cuda").at("why"),
              HasSubstr("another tool has its one subscriber slot"));
}

TEST_F(Recorders, LaunchesAndThreadChurnPushOutNothingAndSigkillLosesNothing) {
  const Traced traced = trace(scenario("churn"), {"--cuda", "cupti"});
  EXPECT_EQ(traced.report.at("lost_events"), 0);
  EXPECT_EQ(objects_of(traced.incident().at("cuda"), "stream").at(0).at("made").at("call"), "cuStreamCreate");
  const Json& last_calls = traced.incident().at("threads").at(0).at("cuda").at("recent");
  EXPECT_EQ(values_of(last_calls, "kernel"), Words(63, "demo::scale"));
}

TEST_F(Recorders, GarbageInTheSharedMemoryStillGivesAReport) {
  const Traced traced = trace(scenario("scribble"), {"--cuda", "cupti"});
  EXPECT_THAT(traced.out, says("truncate returned -1"));
  EXPECT_EQ(traced.status, 128 + SIGABRT);
  EXPECT_THAT(values_of(traced.report.at("incidents"), "signal"), Contains("SIGABRT"));
}

TEST_F(Recorders, InjectedLibraryIsHarmlessWithNoCollector) {
  for (const char* name : {"churn", "exported_handle", "sticky_error", "after_fork"}) {
    const Outcome plain = run(scenario(name));
    const Outcome injected =
        run(Words{"env", "CUDA_INJECTION64_PATH=" + injected_library, "TRACE_GPU_CUDA_SOCKET=" + folder()} +
            scenario(name));
    EXPECT_EQ(std::tie(injected.status, injected.out, injected.err), std::tie(plain.status, plain.out, plain.err));
  }
}

TEST_F(Recorders, InjectedLibraryExportsOneSymbolAndNeedsOnlyAnOldGlibc) {
  EXPECT_EQ(run({"nm", "-D", "--defined-only", "-j", injected_library}).out, "InitializeInjection\n");
  EXPECT_EQ(run(shell("objdump -p " + injected_library + " | awk '/NEEDED/ {print $2}' | sort")).out,
            "libc.so.6\nlibdl.so.2\nlibpthread.so.0\n");
  EXPECT_EQ(run(shell("objdump -T " + injected_library + " | grep -o 'GLIBC_[0-9.]*' | sort -V | tail -n 1")).out,
            "GLIBC_2.27\n");
}

TEST_F(Recorders, AnotherToolsInjectionIsLeftAlone) {
  const Words theirs{"env", "CUDA_INJECTION64_PATH=/theirs.so", trace_gpu};
  const Words job{"--", "printenv", "CUDA_INJECTION64_PATH"};
  EXPECT_EQ(run(theirs + job).out, "/theirs.so\n");
  const Outcome forced = run(theirs + Words{"--cuda", "cupti"} + job);
  EXPECT_EQ(forced.status, 125);
  EXPECT_THAT(forced.err, says("CUDA_INJECTION64_PATH already names /theirs.so"));
}

TEST_F(Recorders, StickyErrorHasItsPythonStackWithEitherRecorder) {
  for (const char* mode : {"cupti", "uprobes"}) {
    const Traced traced = trace_python({"/usr/bin/python3", tests_dir + "/python/sticky_error.py"}, {"--cuda", mode});
    EXPECT_EQ(traced.out, "700\n");
    EXPECT_TRUE(has_frames(traced.crashed_thread(), {"ffi_call", "train_step", "<module>"})) << mode;
    EXPECT_THAT(traced.err, HasSubstr("sticky_error.py:16"));
  }
}

TEST_F(Recorders, OffRecordsNothingAndABadChoiceIsRefused) {
  const Traced traced = trace(scenario("stale_stream"), {"--cuda", "off"});
  EXPECT_EQ(traced.incident().at("cuda"), nullptr);
  EXPECT_THAT(run({trace_gpu, "--cuda", "both", "--", "true"}).err, HasSubstr("is not auto, cupti, uprobes or off"));
}

TEST_F(Recorders, LibcudaThatIsNoDriverDoesNotFailTheTrace) {
  run(shell("cp $(g++ -print-file-name=libm.so.6) libcuda.so.1"));
  use_libraries(folder());
  const Traced traced = trace({"env", "LD_PRELOAD=libcuda.so.1", program("null_write")});
  EXPECT_EQ(traced.incident().at("cuda").at("recorder"), nullptr);
  EXPECT_THAT(traced.err, says("CUDA was not recorded"));
}

}  // namespace
}  // namespace tracegpu::test
