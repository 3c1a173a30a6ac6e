// GPU core dumps. They are made up around real cubins, and the driver that writes them is a double.
#include <filesystem>
#include <regex>

#include "agent_harness.h"

namespace tracegpu::test {
namespace {

void make_dump(const std::string& cubin, const Words& options, const std::string& path = "model") {
  const Words maker{"python3", tests_dir + "/cuda/dumps/make_dump.py", cuda_jobs + "/dumps/" + cubin + ".cubin", path};
  const Outcome outcome = run(maker + options);
  ASSERT_EQ(outcome.status, 0) << outcome.err;
}

std::string environment_under_gpu_dumps(const Words& variables) {
  const Outcome outcome = run(Words{"env"} + variables + Words{trace_gpu, "--gpu-dumps", "--"} +
                              shell("env | grep ^CUDA_.*COREDUMP | sort"));
  EXPECT_EQ(outcome.status, 0);
  return outcome.out + outcome.err;
}

class GpuDump : public CudaTest {
 protected:
  static Traced trace_with_model() {
    return trace(Words{"env", "DRIVER_DOUBLE_DUMP=model"} + error_job("item"), {"--gpu-dumps"});
  }
};

TEST_F(GpuDump, KernelAndLineAreNamedAndTheJobEndsAsItWould) {
  const Outcome untraced = run(error_job("step"));
  const Traced traced = trace(error_job("step"), {"--gpu-dumps"});
  EXPECT_EQ(traced.status, untraced.status);
  EXPECT_EQ(traced.out, untraced.out);
  expect_cause(traced, "gpu-kernel-fault");
  EXPECT_THAT(traced.err, says("the kernel bad_store used an illegal address, at kernels.cu:28"));
  EXPECT_THAT(traced.err, says("in block (17,2,0), in the warp of thread (32,0,0)"));
  EXPECT_THAT(traced.err, Not(HasSubstr("CUDA_LAUNCH_BLOCKING")));
  EXPECT_EQ(traced.incident().at("blame"), "job");
  // The recording has the facts, and none of the dump.
  std::filesystem::remove(traced.incident().at("gpu_dump").at("path").get<std::string>());
  EXPECT_THAT(run({trace_gpu, "report", "trace.tgpu"}).out, says("at kernels.cu:28"));
  EXPECT_THAT(run({"zstdcat", "trace.tgpu"}).out, Not(HasSubstr("scatter")));
}

TEST_F(GpuDump, BlockingLaunchGivesItsPythonLine) {
  const Traced traced =
      trace_python(Words{"env", "CUDA_LAUNCH_BLOCKING=1"} + torch_double("read_loss_when_told"), {"--gpu-dumps"});
  EXPECT_THAT(traced.err, says("launched it in launch (torch_double.py:"));
}

TEST_F(GpuDump, ReaderAgreesWithCudaGdb) {
  const std::vector<std::pair<std::string, Words>> dumps{
      {"lines", {"--line", "storing"}},
      {"lines", {"--kernel", "scatter", "--line", "inlined", "--exception", "6", "--device", "1"}},
      {"lines", {"--kernel", "scatter", "--line", "called", "--caller", "calling", "--exception", "5"}},
      {"lines", {"--kernel", "checked", "--line", "asserting", "--exception", "4", "--old-driver"}},
      {"debug", {"--kernel", "scatter", "--line", "called", "--caller", "calling", "--exception", "7"}},
      {"blackwell", {"--line", "storing", "--arch", "100", "--exception", "10", "--inexact"}},
      {"bare", {"--kernel", "scatter"}}};
  const std::string cuda_gdb = NVIDIA_DIR "/tools/bin/cuda-gdb";
  for (const auto& [cubin, options] : dumps) {
    make_dump(cubin, options);
    const std::string theirs = run({cuda_gdb, "-nx", "-batch", "-ex", "set print frame-arguments none", "-ex",
                                    "target cudacore model", "-ex", "bt", "-ex", "info cuda kernels"})
                                   .out;
    const Json ours = trace_with_model().incident().at("gpu_dump");
    SCOPED_TRACE(theirs + ours.dump());
    const auto coordinates = [&](const char* key) {
      return "(" + ours.at(key).dump().substr(1, ours.at(key).dump().size() - 2) + ")";
    };
    EXPECT_THAT(theirs, HasSubstr("CUDA Exception: " + ours.at("exception").get<std::string>()));
    EXPECT_THAT(theirs, HasSubstr("block " + coordinates("block") + ", thread " + coordinates("thread") + ", device " +
                                  ours.at("device").dump()));
    EXPECT_THAT(theirs, HasSubstr(coordinates("grid_size") + " " + coordinates("block_size") + " " +
                                  ours.at("kernel").get<std::string>() + "("));
    // cuda-gdb prints the innermost frame before the backtrace too, and puts an inlined call on its caller's line.
    const std::regex inlined(R"(#0 +(\w+)<<<.* at \S*(kernels.cu:\d+) in _Z\d([a-z]+)\w* inlined from (\S+))");
    const std::string backtrace =
        std::regex_replace(theirs.substr(theirs.rfind("#0 ")), inlined, "#0 $3 at $2\n#1 $1 at $4");
    const std::regex frame(R"(#\d+ +(?:0x\w+ in )?([\w:]+)[^\n]*?(?: at \S*kernels.cu:(\d+))?\n)");
    Words their_frames, our_frames;
    for (std::sregex_iterator next(backtrace.begin(), backtrace.end(), frame), end; next != end; ++next)
      their_frames.push_back(next->str(1) + ":" + next->str(2));
    for (const Json& each : ours.at("frames")) {
      const std::string name = each.at("function");
      our_frames.push_back(name.substr(0, name.find('<')) + ":" +
                           (each.at("line").is_null() ? "" : each.at("line").dump()));
    }
    EXPECT_EQ(our_frames, their_frames);
  }
}

TEST_F(GpuDump, WarpThatHasExitedStillGivesItsLine) {
  make_dump("lines", {"--line", "storing", "--exited"});
  const Traced traced = trace_with_model();
  EXPECT_THAT(traced.err, says("the kernel bad_store used an illegal address, at kernels.cu:28"));
  EXPECT_EQ(traced.incident().at("gpu_dump").at("block"), nullptr);
}

TEST_F(GpuDump, OneThatIsCutShortOrTooLargeIsSaidToBe) {
  make_dump("lines", {"--line", "storing"});
  std::filesystem::resize_file("model", 20000);
  const Traced traced = trace_with_model();
  expect_cause(traced, "cuda-sticky-error");
  EXPECT_THAT(traced.err, says("names no kernel, because it is cut short."));
  std::filesystem::resize_file("model", std::uint64_t{17} << 30);
  const Outcome refused = run({trace_gpu, "report", "trace.tgpu", "model"});
  EXPECT_NE(refused.status, 0);
  EXPECT_THAT(refused.err, HasSubstr("it is larger than 16 GiB"));
}

TEST_F(GpuDump, ReportTakesOnlyTheDumpOfItsOwnRun) {
  const std::string tid = trace(error_job("item")).incident().at("tid").dump(), now = std::to_string(time(nullptr));
  make_dump("lines", {"--line", "storing", "--thread", tid, "--time", now}, "own");
  make_dump("lines", {"--line", "storing", "--thread", tid, "--time", "1700000000"}, "older");
  make_dump("lines", {"--line", "storing", "--thread", "1", "--time", now}, "others");
  EXPECT_THAT(run({trace_gpu, "report", "own", "trace.tgpu"}).out, says("at kernels.cu:28. [gpu-kernel-fault]"));
  for (const char* dump : {"older", "others"})
    EXPECT_THAT(run({trace_gpu, "report", "trace.tgpu", dump}).err, HasSubstr("it is of no process that failed"));
}

TEST_F(GpuDump, AgentReadsWhatASitesOwnSettingsProduce) {
  const Cgroup cgroup;
  const Agent agent({"--cgroup", cgroup.path()});
  // With no flags, the driver aborts after the dump.
  run(cgroup.entering(Words{"env", "CUDA_ENABLE_COREDUMP_ON_EXCEPTION=1", "CUDA_COREDUMP_FILE=any name"} +
                      error_job("item")));
  EXPECT_EQ(agent.incidents(1).at(0).at("finding"), "gpu-kernel-fault");
  EXPECT_THAT(reported({}).at("gpu_dump").at("path").get<std::string>(), HasSubstr("/any name"));
}

TEST_F(GpuDump, UsersVariablesAreNeverReplacedNorTheirMeaningChanged) {
  EXPECT_EQ(environment_under_gpu_dumps({"CUDA_ENABLE_COREDUMP_ON_EXCEPTION=1"}),
            "CUDA_ENABLE_COREDUMP_ON_EXCEPTION=1\n");
  EXPECT_THAT(environment_under_gpu_dumps({"CUDA_ENABLE_COREDUMP_ON_EXCEPTION=0"}),
              testing::StartsWith("CUDA_ENABLE_COREDUMP_ON_EXCEPTION=0\ntrace-gpu: --gpu-dumps: the job runs without"));
  EXPECT_THAT(environment_under_gpu_dumps({"CUDA_COREDUMP_GENERATION_FLAGS=skip_global_memory"}),
              Not(HasSubstr("ON_EXCEPTION")));
  EXPECT_EQ(environment_under_gpu_dumps({"CUDA_COREDUMP_GENERATION_FLAGS=skip_global_memory,skip_abort"}),
            "CUDA_COREDUMP_GENERATION_FLAGS=skip_global_memory,skip_abort\nCUDA_ENABLE_COREDUMP_ON_EXCEPTION=1\n");
  use_libraries(doubles + "/old");
  EXPECT_THAT(environment_under_gpu_dumps({}), testing::StartsWith("trace-gpu: --gpu-dumps: the job runs without"));
}

// A real driver warns on stderr of each flag that it does not know, even with no GPU.
TEST_F(GpuDump, RealDriversKnowEveryFlagThatTheyAreGiven) {
  for (const char* version : {"12", "13"}) {
    use_libraries(
        std::filesystem::path(public_copy(NVIDIA_DIR "/" + std::string(version) + "/cuda-compat/libcuda.so.1"))
            .parent_path());
    const Words job = as_user(65534, {"/usr/bin/python3", "-c",
                                      "import ctypes, os; ctypes.CDLL('libcuda.so.1').cuInit(0); "
                                      "print(os.environ['CUDA_COREDUMP_GENERATION_FLAGS'])"});
    const Outcome outcome = run(Words{trace_gpu, "--cuda", "off", "--gpu-dumps", "--"} + job);
    EXPECT_EQ(outcome.out,
              "skip_abort,skip_global_memory,skip_shared_memory,skip_local_memory,skip_constbank_memory,skip_"
              "nonrelocated_elf_images\n");
    EXPECT_EQ(outcome.err, "");
    std::filesystem::remove("libcuda.so.1");
  }
}

}  // namespace
}  // namespace tracegpu::test
