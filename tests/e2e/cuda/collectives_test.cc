// NCCL's collectives: on the real library as far as it runs with no GPU, and beyond that on tests/cuda/nccl_double.cc.
#include <csignal>
#include <sstream>

#include "agent_harness.h"

namespace tracegpu::test {
namespace {

class Collectives : public CudaTest {
 protected:
  static Words job(const std::string& name, const std::string& program = "nccl_ranks") {
    return {from_conda(cuda_jobs + "/" + program, "scripts/install-cuda"), name};
  }

  // The job gets its key once NCCL is probed. A real one takes far longer than that to set up CUDA.
  static std::unique_ptr<Subprocess> start(const Words& command, const Words& flags = {}) {
    auto tracer = launch(command, flags + Words{"-v"});
    tracer->wait_for("NCCL is ");
    tracer->type("x");
    return tracer;
  }

  static void wait_for_ranks(const Subprocess& output) {
    for (const char* rank : {"0", "1", "2"}) output.wait_for(std::string("rank ") + rank + " waits");
  }

  // The best finding on a job that hangs, which is then ended as a time limit would end it.
  static std::string finding_on_hang(const std::string& name) {
    const auto tracer = start(job(name), {"--hang-after", "1s"});
    tracer->wait_for("Hang in");
    tracer->signal(SIGTERM);
    const Traced traced = finish(*tracer);
    EXPECT_EQ(traced.incident().at("kind"), "hang");
    return traced.incident().at("findings").at(0).dump();
  }

  static void expect_splits(const Traced& traced) {
    EXPECT_EQ(traced.report.at("lost_events"), 0);
    const Json& all = traced.report.at("communicators");
    ASSERT_THAT(values_of(all, "size"), ElementsAre("4", "2", "2")) << all;
    const Words pids = values_of(all.at(0).at("ranks"), "pid");
    EXPECT_THAT(all.at(0).at("behind"), IsEmpty());
    for (const Json& half : {all.at(1), all.at(2)}) {
      const std::size_t color = half.at("ranks").at(0).at("split").at("color");
      EXPECT_THAT(values_of(half.at("ranks"), "pid"), ElementsAre(pids.at(color + 2), pids.at(color)));
      EXPECT_THAT(values_of(half.at("ranks"), "state"), testing::Each("destroyed"));
      EXPECT_THAT(values_of(half.at("ranks"), "collectives"), testing::Each("1"));
      EXPECT_EQ(half.at("mismatch"), nullptr);
      EXPECT_EQ(values_of(half.at("behind"), "missing"), Words(color, "receive"));
      EXPECT_EQ(values_of(half.at("behind"), "pid"), Words(color, pids.at(1)));
    }
  }
};

TEST_F(Collectives, RealLibraryGivesEachCallItsArgumentsAndItsOwnResults) {
  use_libraries(from_conda(NVIDIA_DIR "/nccl/lib", "scripts/install-cuda") + ":" + doubles);
  Subprocess plain(job("refused"));
  plain.type("x");
  const Traced traced = finish(*start(job("refused")));
  EXPECT_EQ(traced.out, plain.finish().out);
  EXPECT_THAT(traced.report.at("cuda_processes").at(0).at("nccl").at("library"), HasSubstr("libnccl.so.2.27"));

  const Json& refused = traced.report.at("communicators").at(0);
  EXPECT_THAT(values_of(refused.at("ranks"), "rank"), ElementsAre("0", "1", "2"));
  EXPECT_THAT(values_of(refused.at("ranks"), "state"), testing::Each("failed"));
  EXPECT_EQ(refused.at("unseen_ranks"), Json::array({3}));

  const Json& fake = traced.report.at("communicators").at(1);
  EXPECT_EQ(fake.at("why_not_compared"), "its unique id is not known");
  EXPECT_THAT(values_of(fake.at("ranks").at(0).at("recent"), "stream"), testing::Each("0x5000"));
  Words calls;
  for (const Json& call : fake.at("ranks").at(0).at("recent")) {
    calls.push_back(Json{call.at("operation"), call.at("number"), call.at("count"), call.at("type"),
                         call.value("reduction", ""), call.value("root", call.value("peer", -1))}
                        .dump());
  }
  EXPECT_THAT(calls,
              ElementsAre(R"(["AllReduce",1,1,"float32","average",-1])", R"(["ReduceScatter",2,2,"bfloat16","max",-1])",
                          R"(["Reduce",3,3,"float64","min",5])", R"(["AllGather",4,4,"int64","",-1])",
                          R"(["Broadcast",5,5,"uint8","",6])", R"(["Broadcast",6,6,"int32","",7])",
                          R"(["Send",1,7,"float16","",8])", R"(["Recv",1,8,"int8","",9])"));
}

TEST_F(Collectives, HungJobShowsTheRankThatIsBehindWhileItLives) {
  Subprocess ranks(job("one_stays_away"));
  ranks.wait_for("ready");
  const auto tracer = attach(ranks, {"-v"});
  ranks.type("x");
  wait_for_ranks(ranks);
  tracer->wait_for("NCCL's last call: #302 AllReduce");
  tracer->signal(SIGINT);
  const Traced traced = finish(*tracer);
  EXPECT_TRUE(ranks.running());
  const Json& world = traced.report.at("communicators").at(0);
  EXPECT_THAT(values_of(world.at("ranks"), "collectives"), ElementsAre("302", "300", "302"));
  ASSERT_THAT(values_of(world.at("behind"), "rank"), ElementsAre("1"));
  EXPECT_EQ(world.at("behind").at(0).at("waiting").at("operation"), "AllGather");
  EXPECT_EQ(world.at("mismatch"), nullptr);
  EXPECT_EQ(world.at("ranks").at(0).at("oldest_unfinished").at("number"), 301);
  EXPECT_EQ(world.at("ranks").at(1).at("oldest_unfinished"), nullptr);
  EXPECT_THAT(traced.out, says("has not made collective #301"));
  EXPECT_THAT(traced.out, says("#301 AllGather of 8 int64 (64 bytes), the oldest not known to have finished"));
  EXPECT_THAT(traced.out, says("oldest launch not known to have finished is cuLaunchKernel(ncclDevKernel_spin"));
}

TEST_F(Collectives, HangLeadsToTheRankWhoseOwnKernelDoesNotEnd) {
  EXPECT_THAT(finding_on_hang("endless_kernel"),
              testing::AllOf(HasSubstr("waits-for-gpu"), HasSubstr("behind AllReduce #3"),
                             HasSubstr("not known to have finished is attention_spin")));
}

TEST_F(Collectives, HangNamesTheCallsThatDiffer) {
  EXPECT_THAT(finding_on_hang("sizes_differ"),
              testing::AllOf(HasSubstr("collective-mismatch"), HasSubstr("call #6, AllReduce of 512 float32"),
                             HasSubstr("differ in their size")));
}

TEST_F(Collectives, CommunicatorsInOppositeOrdersAreADeadlock) {
  EXPECT_THAT(finding_on_hang("orders_differ"),
              testing::AllOf(HasSubstr("deadlock"), HasSubstr("their communicators")));
}

TEST_F(Collectives, HangIsFoundWhereTheDriverYieldsOrHasTailJumps) {
  setenv("DRIVER_DOUBLE_YIELDS", "1", 1);
  EXPECT_THAT(finding_on_hang("sizes_differ"), HasSubstr("collective-mismatch"));
  unsetenv("DRIVER_DOUBLE_YIELDS");
  use_libraries(doubles + "/old:" + doubles);
  EXPECT_THAT(finding_on_hang("sizes_differ"), HasSubstr("collective-mismatch"));
}

TEST_F(Collectives, RankThatNeverReachesTheFirstCollectiveIsNamed) {
  EXPECT_THAT(finding_on_hang("one_never_joins"),
              testing::AllOf(HasSubstr("rank 1"), HasSubstr("load_first_batch"), HasSubstr("ncclCommInitRank")));
}

TEST_F(Collectives, CauseOutlastsTheWatchdogsAbort) {
  const auto tracer = start(job("watchdog_aborts"), {"--hang-after", "1s"});
  tracer->wait_for("Hang in");
  tracer->type("x");
  expect_cause(finish(*tracer), "collective-mismatch");
}

TEST_F(Collectives, HealthyJobThatAlwaysWaitsForItsGpuIsNoHang) {
  EXPECT_THAT(finish(*start(job("bound_by_the_gpu"), {"--hang-after", "3s"})).report.at("incidents"), IsEmpty());
}

TEST_F(Collectives, CauseOfASlowJobCanBeTheClockOfOneGpu) {
  Subprocess ranks(job("long_on_the_gpu"));
  ranks.type("x");
  for (const char* line : {"rank 0 runs", "rank 1 runs"}) ranks.wait_for(line);
  const std::string top = std::to_string(ranks.pid());
  std::string first, second;
  std::istringstream(read_file("/proc/" + top + "/task/" + top + "/children").value()) >> first >> second;
  use_libraries(doubles + "/nvml:" + doubles);
  const Outcome outcome = run({"env", "NVML_DOUBLE=" + first + " 1980 0 " + second + " 990 64", trace_gpu, "snapshot",
                               "-d", "1500ms", "-o", "gpu.tgpu", "-p", top});
  EXPECT_THAT(outcome.out, says("(pid " + second + ") holds up"));
  EXPECT_THAT(outcome.out, says("its GPU 0000:19:00 is held at 990 MHz by its temperature. [gpu-throttled]"));
}

TEST_F(Collectives, StrippedLibraryIsGivenAsTheReasonThatNoneAreShown) {
  use_libraries(doubles + "/stripped:" + doubles);
  const auto tracer = start(job("sizes_differ", "nccl_ranks_linked_in"));
  wait_for_ranks(*tracer);
  tracer->type("x");
  EXPECT_THAT(finish(*tracer).err, says("NCCL was not recorded: libtorch_cuda.so has been stripped"));
}

TEST_F(Collectives, AbortShowsTheCallThatDiffersAlsoWhereNcclIsLinkedIn) {
  for (const char* program : {"nccl_ranks", "nccl_ranks_linked_in"}) {
    SCOPED_TRACE(program);
    const auto tracer = start(job("sizes_differ", program));
    wait_for_ranks(*tracer);
    tracer->type("x");
    const Traced traced = finish(*tracer);
    const Json& world = traced.incident().at("cuda").at("nccl").at("communicators").at(0);
    EXPECT_THAT(world.at("behind"), IsEmpty());
    EXPECT_EQ(world.at("mismatch").at("what"), "size");
    EXPECT_THAT(values_of(world.at("mismatch").at("groups").at(1).at("ranks"), "rank"), ElementsAre("2"));
    EXPECT_THAT(traced.err, says("Call #6 differs in its size"));
    EXPECT_THAT(traced.err, says("called AllReduce of 512 float32 (2 KiB), sum."));
  }
}

TEST_F(Collectives, DefaultAgentRecordsThemAndCallsNoneUnfinished) {
  const Cgroup cgroup;
  const Agent agent({"--cgroup", cgroup.path()});
  Subprocess ranks(cgroup.entering(job("sizes_differ")));
  ranks.wait_for("ready");
  // The agent says nothing as it probes. It takes mappings in order, so it has by the time that it reports this crash.
  run(cgroup.entering({program("null_write")}));
  agent.incidents(1);
  ranks.type("x");
  wait_for_ranks(ranks);
  ranks.type("x");
  const Json report = Json::parse(run({trace_gpu, "report", "--json", agent.incidents(2).at(1).at("file")}).out);
  const Json& world = report.at("incidents").at(0).at("cuda").at("nccl").at("communicators").at(0);
  EXPECT_EQ(world.at("mismatch").at("what"), "size");
  EXPECT_THAT(values_of(world.at("ranks"), "oldest_unfinished"), ElementsAre("", "", ""));
}

// This one runs on the guest kernels too.
TEST_F(Collectives, SplitsAreJoinedAndNumbered) { expect_splits(finish(*start(job("splits")))); }

TEST_F(Collectives, OldKernelsRoutesGiveTheSameSplits) {
  expect_splits(finish(*start(job("splits"), {"--without", "uprobe-multi,return-probes"})));
}

TEST_F(Collectives, RankThatWaitsToJoinKeepsItsFramesAndNamesWhoIsMissing) {
  const Traced traced = finish(*start(job("join_alone")));
  EXPECT_TRUE(has_frames(thread_in(traced.incident(), "ncclCommInitRank"), {"ncclCommInitRank", "join_alone", "main"}));
  EXPECT_THAT(traced.err,
              says("of 2 ranks; not on record: rank 1 This is rank 0, still inside the call that creates it."));
}

TEST_F(Collectives, NoneAreProbedWithCuptiAloneOrWithCudaOff) {
  for (const char* mode : {"cupti", "off"}) {
    const auto tracer = launch(job("splits"), {"--cuda", mode, "-v"});
    tracer->wait_for("libnccl.so");
    tracer->type("x");
    EXPECT_FALSE(finish(*tracer).report.contains("communicators")) << mode;
  }
}

}  // namespace
}  // namespace tracegpu::test
