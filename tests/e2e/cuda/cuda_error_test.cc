// Every error that ends a job is seen, and its suspects are honest. The jobs run on the doubles of tests/cuda.
#include "agent_harness.h"

namespace tracegpu::test {
namespace {

using testing::SizeIs;

constexpr char torch_fill[] = "at::native::vectorized_elementwise_kernel<FillFunctor>";

Words with_blocking_launches(const Words& job) { return Words{"env", "CUDA_LAUNCH_BLOCKING=1"} + job; }

const Json& error_of(const Traced& traced) { return traced.incident().at("cuda_error"); }
Words suspects_of(const Traced& traced) { return values_of(error_of(traced).at("unsynchronized"), "kernel"); }

// The parameter is the recorder.
class CudaError : public CudaTest, public testing::WithParamInterface<std::string> {
 protected:
  static Traced record(const Words& job) { return trace(job, {"--cuda", GetParam()}); }
};

TEST_P(CudaError, HardwareErrorIsAnIncidentAndBlamesNoKernel) {
  for (const auto& [name, result] : {std::pair("ecc", 214), std::pair("nvlink", 220)}) {
    const Traced traced = record(error_job(name));
    EXPECT_EQ(error_of(traced).at("call").at("result"), result);
    EXPECT_THAT(suspects_of(traced), IsEmpty());
    EXPECT_THAT(traced.err, says("this is the hardware's fault"));
    EXPECT_THAT(traced.err, Not(HasSubstr("CUDA_LAUNCH_BLOCKING")));
  }
}

TEST_P(CudaError, ErrorFromACopyHasThePythonStack) {
  const Traced traced = trace_python(torch_double("read_loss_when_told"), {"--cuda", GetParam()});
  EXPECT_EQ(error_of(traced).at("call").at("call"), "cuMemcpyDtoHAsync");
  EXPECT_EQ(error_of(traced).at("call").at("size"), 4);
  EXPECT_THAT(suspects_of(traced), ElementsAre("bad_store"));
  EXPECT_TRUE(has_frames(traced.crashed_thread(), {"cuMemcpyDtoHAsync", "read_loss", "<module>"}));
  EXPECT_THAT(traced.err, says("under read_loss (torch_double.py:"));
}

TEST_P(CudaError, CopyThatBlockedIsDatedAtItsEndAndHasItsStack) {
  const Traced traced = record(error_job("slow_item"));
  EXPECT_GE(error_of(traced).at("call").at("before_s"), 1.2);
  EXPECT_TRUE(has_frames(traced.crashed_thread(), {"item", "main"}));
}

TEST_P(CudaError, ErrorFromACallWithNoRowIsSeen) {
  const Traced traced = record(error_job("query"));
  EXPECT_EQ(error_of(traced).at("call").at("call"), "cuStreamIsCapturing");
  EXPECT_EQ(error_of(traced).at("device"), 0);
  EXPECT_THAT(suspects_of(traced), ElementsAre("bad_store"));
  EXPECT_TRUE(has_frames(traced.crashed_thread(), {"query", "main"}));
}

TEST_P(CudaError, WholeStepIsListedNewestFirst) {
  const Traced traced = record(error_job("step"));
  EXPECT_THAT(suspects_of(traced), SizeIs(901));
  EXPECT_EQ(error_of(traced).at("unsynchronized_may_be_cut"), false);
  EXPECT_THAT(traced.err, says(std::string("newest first: ") + torch_fill + ", bad_store, embed."));
}

TEST_P(CudaError, ListThatIsCutSaysSo) {
  const Traced traced = record(error_job("long_step"));
  EXPECT_THAT(suspects_of(traced), Contains("bad_store"));
  EXPECT_EQ(error_of(traced).at("unsynchronized_may_be_cut"), true);
  EXPECT_THAT(traced.err, says("That list is cut"));
}

TEST_P(CudaError, ListIsWholeIfWhatWasForgottenHadFinished) {
  const Traced traced = record(error_job("steps_that_synchronize"));
  EXPECT_THAT(suspects_of(traced), ElementsAre("bad_store"));
  EXPECT_EQ(error_of(traced).at("unsynchronized_may_be_cut"), false);
}

TEST_P(CudaError, LaterLaunchThatReturnsTheErrorIsNotBlamed) {
  const Traced traced = record(error_job("full_queue"));
  EXPECT_EQ(error_of(traced).at("call").at("kernel"), torch_fill);
  EXPECT_EQ(error_of(traced).at("culprit"), nullptr);
  ASSERT_THAT(suspects_of(traced), SizeIs(1024));
  EXPECT_EQ(suspects_of(traced)[0], "bad_store");
}

TEST_P(CudaError, BlockingLaunchThatFailsIsTheCulprit) {
  const Traced traced = record(with_blocking_launches(error_job("step")));
  EXPECT_THAT(suspects_of(traced), ElementsAre("bad_store"));
  EXPECT_THAT(traced.err, says("the cause is the kernel bad_store"));
  EXPECT_THAT(traced.err, Not(says("run with CUDA_LAUNCH_BLOCKING")));
}

TEST_P(CudaError, EventThatHasCompletedClearsTheWorkBeforeIt) {
  for (const char* name : {"event_query", "event_synchronize"})
    EXPECT_THAT(suspects_of(record(error_job(name))), ElementsAre("after_the_record", "bad_store")) << name;
}

TEST_P(CudaError, UnloadsAtExitAreNoFailuresAndLeaveTheLaunches) {
  const Json process = record(error_job("unload_at_exit")).report.at("cuda_processes").at(0);
  EXPECT_THAT(process.at("failures"), IsEmpty());
  EXPECT_THAT(values_of(process.at("threads").at(0).at("recent"), "call"), Contains("cuLaunchKernel"));
}

INSTANTIATE_TEST_SUITE_P(Each, CudaError, testing::Values("cupti", "uprobes"),
                         [](const auto& info) { return info.param; });

using CudaErrors = CudaTest;

TEST_F(CudaErrors, LaunchBlockingThatPythonSetsForItselfIsSeen) {
  EXPECT_THAT(trace(torch_double("set_launch_blocking"), {"--cuda", "cupti"}).err,
              says("the cause is the kernel bad_store"));
  const Traced unsure = trace(torch_double("set_launch_blocking"), {"--cuda", "uprobes"});
  EXPECT_EQ(error_of(unsure).at("culprit"), nullptr);
  EXPECT_THAT(unsure.err, says("If the job set CUDA_LAUNCH_BLOCKING=1 after it started, the cause is bad_store"));
}

TEST_F(CudaErrors, ForkedWorkerThatAQueryRefusesIsExplained) {
  expect_cause(trace(error_job("forked_worker"), {"--cuda", "cupti"}), "cuda-after-fork");
  const Traced traced = trace(torch_double("forked_worker"));
  expect_cause(traced, "cuda-after-fork");
  EXPECT_THAT(traced.err, says("cudaGetErrorString was asked for the text of CUDA_ERROR_NOT_INITIALIZED"));
}

TEST_F(CudaErrors, OnAnOldDriverTheErrorIsSeenWhenTheJobAsksForItsText) {
  use_libraries(doubles + "/old:" + doubles);
  const auto tracer = launch(torch_double("read_loss_once_probed"));
  tracer->type("\n");
  const Traced python = finish(*tracer);
  EXPECT_EQ(error_of(python).at("call").at("call"), "cudaGetErrorString");
  EXPECT_EQ(python.incident().at("findings").at(0).at("confidence"), "likely");
  EXPECT_TRUE(has_frames(python.crashed_thread(), {"check", "read_loss"}));
  EXPECT_THAT(python.err, says("newest first: cuMemcpyDtoHAsync, cuLaunchKernel."));
  EXPECT_THAT(python.err, says("Gap: results and new handles are unknown"));

  const Traced blocking = trace(with_blocking_launches(error_job("reports_error_as_text")), {"--cuda", "uprobes"});
  EXPECT_EQ(error_of(blocking).at("culprit").at("call"), "cuLaunchKernel");
}

TEST_F(CudaErrors, TableOfErrorTextsIsNoFailure) {
  use_libraries(doubles + "/old");
  const Traced traced = trace(error_job("table_of_errors"), {"--cuda", "uprobes"});
  EXPECT_THAT(traced.report.at("incidents"), IsEmpty());
  EXPECT_THAT(traced.report.at("cuda_processes").at(0).at("failures"), IsEmpty());
}

TEST_F(CudaErrors, DefaultAgentSeesTheErrorWithItsPythonStack) {
  for (const std::string driver : {"", "/old"}) {
    use_libraries(doubles + driver + ":" + doubles);
    const Cgroup cgroup;
    const Agent agent({"--cgroup", cgroup.path()}, driver.empty() ? "store" : "old");
    Subprocess job(cgroup.entering(torch_double("read_loss_once_probed")));
    job.wait_for("ready");
    job.type("\n");
    const Json incident = Json::parse(run({trace_gpu, "report", "--json", agent.incidents(1).at(0).at("file")}).out)
                              .at("incidents")
                              .at(0);
    EXPECT_EQ(incident.at("cuda_error").at("call").at("call"),
              driver.empty() ? "cuMemcpyDtoHAsync" : "cudaGetErrorString");
    EXPECT_EQ(incident.at("cuda_error").at("device"), driver.empty() ? Json(0) : Json());
    EXPECT_TRUE(has_frames(incident.at("threads").at(0), {"read_loss", "<module>"}));
    EXPECT_THAT(incident.at("findings").dump(), HasSubstr("a launch that was not seen"));
  }
}

}  // namespace
}  // namespace tracegpu::test
