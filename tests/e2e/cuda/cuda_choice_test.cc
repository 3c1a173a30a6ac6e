// Which recorder the default chooses, that it takes nothing from the job, and what happens when CUPTI lets it down.
#include "cuda_harness.h"

namespace tracegpu::test {
namespace {

using RecorderChoice = CudaTest;

const Json& first_cuda_process(const Traced& traced) { return traced.report.at("cuda_processes").at(0); }

TEST_F(RecorderChoice, PythonProfilerThatStartsLateKeepsItsGpuEvents) {
  const Traced traced = trace(torch_double("profile_late"));
  EXPECT_EQ(traced.out, "3 GPU events\n");
  EXPECT_EQ(first_cuda_process(traced).at("recorder"), "uprobes");
  EXPECT_THAT(first_cuda_process(traced).at("gaps"), IsEmpty());
}

TEST_F(RecorderChoice, CuptiByNameStillTakesTheSlot) {
  const Traced traced = trace(torch_double("profile_late"), {"--cuda", "cupti"});
  EXPECT_EQ(traced.out, "0 GPU events\n");
  EXPECT_EQ(first_cuda_process(traced).at("recorder"), "cupti");
}

TEST_F(RecorderChoice, ImportAfterCuInitGetsItsOwnLibcupti) {
  const Traced traced = trace(torch_double("import_late"));
  EXPECT_EQ(traced.out, "3 GPU events\n") << traced.err;
}

TEST_F(RecorderChoice, ProgramThatBringsALibcuptiKeepsIt) {
  use_libraries(doubles + "/wheel:" + doubles);
  const Traced traced = trace(error_job("own_profiler"));
  EXPECT_EQ(traced.out, "3 GPU events\n");
  EXPECT_EQ(first_cuda_process(traced).at("recorder"), "uprobes");
}

TEST_F(RecorderChoice, NativeProgramThatLoadsItsProfilerAfterCuInitKeepsItsGpuEvents) {
  use_libraries(doubles + "/wheel:" + doubles);
  EXPECT_EQ(trace(error_job("late_profiler")).out, "3 GPU events\n");
}

TEST_F(RecorderChoice, DefaultAddsNothingToTheEnvironment) {
  EXPECT_THAT(trace({"printenv"}).out, Not(testing::ContainsRegex("CUDA_INJECTION|TRACE_GPU_CU")));
}

TEST_F(RecorderChoice, LibraryThatIsToldToChooseJoinsOnlyASlotThatTheJobShares) {
  inject_library();
  setenv("TRACE_GPU_CUPTI", "auto", 1);
  EXPECT_EQ(trace(torch_double("profile_late")).out, "3 GPU events\n");
  const Traced traced = trace(torch_double("profile_shared"));
  EXPECT_EQ(traced.out, "3 GPU events\n");
  EXPECT_EQ(first_cuda_process(traced).at("recorder"), "cupti");
}

TEST_F(RecorderChoice, FatalErrorOfCuptiIsAGap) {
  const Traced traced = trace(error_job("cupti_fails"), {"--cuda", "cupti"});
  EXPECT_THAT(first_cuda_process(traced).at("gaps"), ElementsAre(HasSubstr("CUPTI shut itself down")));
  EXPECT_THAT(values_of(first_cuda_process(traced).at("threads").at(0).at("recent"), "call"),
              Contains("cuLaunchKernel"));
}

TEST_F(RecorderChoice, UprobesTakeOverAfterAFatalErrorOfCupti) {
  inject_library();
  const Json incident = trace(error_job("cupti_fails")).incident();
  EXPECT_EQ(incident.at("cuda_error").at("call").at("call"), "cuMemcpyDtoHAsync");
  EXPECT_EQ(incident.at("cuda").at("recorder"), "uprobes");
  EXPECT_THAT(incident.at("cuda").at("why"), HasSubstr("CUPTI shut itself down"));
  EXPECT_THAT(incident.at("cuda").at("gaps"), Not(IsEmpty()));
}

TEST_F(RecorderChoice, CuptiRecordsWhereTheKernelWillNotWipeOnFork) {
  const Traced traced = trace(error_job("sandboxed_worker"), {"--cuda", "cupti"});
  EXPECT_THAT(values_of(traced.report.at("cuda_processes"), "recorder"), ElementsAre("cupti", "cupti"));
  EXPECT_THAT(first_cuda_process(traced).at("failures"), IsEmpty()) << "the child has a segment of its own";
  expect_cause(traced, "cuda-after-fork");
}

}  // namespace
}  // namespace tracegpu::test
