// CUDA on NVIDIA's own libraries and headers: with no GPU, and on one where there is one.
#include <fmt/core.h>

#include "base/text.h"
#include "cuda_harness.h"
#include "probes/cuda_calls.h"

namespace tracegpu::test {
namespace {

// The parameter is the version of CUDA.
class RealDriver : public CudaTest, public testing::WithParamInterface<std::string> {
 protected:
  void SetUp() override {
    CudaTest::SetUp();
    use_libraries(fmt::format("{0}/{1}/cuda-compat:{0}/{1}/lib", NVIDIA_DIR, GetParam()));
  }

  // As root, cuInit would make /dev/nvidiactl. The capability only lets it read a build in root's home. A /dev of its
  // own hides any GPU, since these tests are of how the driver fails.
  static Words without_gpu(const Words& command) {
    const Words hide =
        has_gpu() ? Words{"unshare", "--mount", "sh", "-c", R"(mount -t tmpfs none /dev && exec "$@")", "sh"} : Words{};
    return hide +
           Words{"setpriv",
                 "--reuid=65534",
                 "--regid=65534",
                 "--clear-groups",
                 "--inh-caps=+dac_read_search",
                 "--ambient-caps=+dac_read_search"} +
           command;
  }

  static std::vector<Traced> launched_and_attached(const std::string& name) {
    std::vector<Traced> both{trace(without_gpu(scenario(name)))};
    Subprocess job(without_gpu(scenario(name) + Words{"wait"}));
    job.wait_for("ready");
    const auto tracer = attach(job);
    job.type("x");
    both.push_back(finish(*tracer));
    return both;
  }
};

TEST_P(RealDriver, CrashInALaunchShowsTheCallAndItsStream) {
  for (const Traced& traced : launched_and_attached("bad_stream")) {
    const Json& thread = traced.crashed_thread();
    EXPECT_TRUE(has_frames(thread, {"cuLaunchKernel", "bad_stream", "main"}));
    ASSERT_NE(thread.at("cuda").at("in_flight"), nullptr) << traced.err << traced.out;
    EXPECT_EQ(thread.at("cuda").at("in_flight").at("call"), "cuLaunchKernel");
    EXPECT_EQ(thread.at("cuda").at("in_flight").at("stream"), "0xabcd");
    EXPECT_THAT(values_of(thread.at("cuda").at("recent"), "call"), ElementsAre("cuInit", "cuLaunchKernel"));
    EXPECT_THAT(values_of(thread.at("cuda").at("recent"), "result"), ElementsAre("100", ""));
    EXPECT_THAT(traced.out + traced.err, says("cuLaunchKernel(stream 0xabcd), in flight"));
  }
}

TEST_P(RealDriver, CrashInAChildsInitShowsThatItsParentHadInitialized) {
  for (const Traced& traced : launched_and_attached("init_after_fork")) {
    const Json& thread = traced.crashed_thread();
    EXPECT_TRUE(has_frames(thread, {"cuInit", "init_after_fork", "main"}));
    expect_cause(traced, "cuda-after-fork");
    EXPECT_EQ(thread.at("cuda").at("in_flight").at("call"), "cuInit");
    const Json& inherited = traced.incident().at("cuda").at("inherited");
    EXPECT_EQ(inherited.at("pid"), traced.incident().at("parent_pid"));
    EXPECT_THAT(inherited.at("initialized").at("site"), HasSubstr("init_after_fork"));
    EXPECT_THAT(traced.out + traced.err, says("had initialized CUDA before the fork"));
  }
}

TEST_P(RealDriver, FailedSubscriptionIsReportedAndHarmless) {
  const Outcome plain = run(without_gpu(scenario("only_init")));
  inject_library();
  const Traced traced = trace(without_gpu(scenario("only_init")));
  EXPECT_EQ(plain.out, "cuInit returned 100\n");
  EXPECT_EQ(std::tie(traced.status, traced.out, traced.err), std::tie(plain.status, plain.out, plain.err));
  const Json& cuda = traced.report.at("cuda_processes").at(0);
  EXPECT_THAT(cuda.at("why"), HasSubstr("CUPTI refused the subscription"));
  EXPECT_EQ(cuda.at("recorder"), "uprobes");
  EXPECT_EQ(cuda.at("init_result"), 100);
}

TEST_P(RealDriver, PythonThatHasLoadedLibcuptiIsLeftItsSlot) {
  inject_library();
  setenv("TRACE_GPU_CUPTI", "auto", 1);
  const std::string script = fmt::format(
      "import ctypes; ctypes.CDLL('libcupti.so.{}'); print(ctypes.CDLL('libcuda.so.1').cuInit(0))", GetParam());
  const Traced traced = trace(without_gpu({"/usr/bin/python3", "-c", script}));
  EXPECT_EQ(std::tie(traced.status, traced.out, traced.err), std::tuple(0, "100\n", ""));
  EXPECT_THAT(traced.report.at("cuda_processes").at(0).at("why"), HasSubstr("left to the profilers"));
}

TEST_P(RealDriver, EveryCallHasPlacesWhereItCanBeProbed) {
  const Traced traced = trace(without_gpu(scenario("only_init")));
  EXPECT_THAT(traced.report.at("cuda_processes").at(0).at("gaps"), IsEmpty());
  EXPECT_EQ(traced.report.at("cuda_processes").at(0).at("init_result"), 100);
}

TEST_P(RealDriver, ErrorIsSeenThroughTheDriversLogWithNoReturnProbe) {
  const Traced traced = trace(without_gpu(scenario("only_init")), {"--cuda", "uprobes", "--without", "return-probes"});
  EXPECT_EQ(traced.out, "cuInit returned 100\n");
  const Json& failures = traced.report.at("cuda_processes").at(0).at("failures");
  EXPECT_THAT(values_of(failures, "call"), ElementsAre("cuInit"));
  EXPECT_THAT(values_of(failures, "result"), ElementsAre("100"));
}

testing::Matcher<std::string> types_for(char letter) {
  using testing::MatchesRegex;
  static const std::map<char, std::string> patterns{
      {'s', "CUstream"},
      {'S', "CUstream \\*"},
      {'o', "CU(context|greenCtx|module|library|function|event|graphExec|memGenericAllocationHandle)"},
      {'O', "CU(context|greenCtx|module|library|function|kernel|event|graphExec|memGenericAllocationHandle) \\*"},
      {'a', "CUdeviceptr|void \\*"},
      {'A', "CUdeviceptr \\*|void \\*\\*"},
      {'f', "CU(deviceptr|greenCtx|kernel|memGenericAllocationHandle)|const void \\*|size_t"},
      {'n', "size_t"},
      {'N', "size_t \\*"},
      {'d', "CUdevice"},
      {'t', "CUmemAllocationHandleType"},
      {'x', "void \\*"},
      {'X', "void \\*"},
      {'c', "const CUlaunchConfig \\*"},
      {'p', "const CUmemAllocationProp \\*"},
      {'k', "const char \\*"},
      {'h', "CUipc(Mem|Event)Handle"},
      {'H', "CUipc(Mem|Event)Handle \\*"}};
  if (!patterns.contains(letter)) return testing::Ne("CUstream");
  return MatchesRegex(patterns.at(letter));
}

void expect_layout(const probes::CudaExport& row, const std::vector<std::string_view>& fields) {
  SCOPED_TRACE(row.symbol);
  EXPECT_EQ(fields[1], std::to_string(row.callback_id));
  const std::string_view signature = row.signature;
  ASSERT_EQ(fields.size() - 2, signature.size());
  const tg_cuda_argument* argument = row.recipe.arguments;
  for (std::size_t i = 0; i < signature.size(); i++) {
    const auto offset_size_type = split(fields[i + 2], ',');
    const probes::Parameter parameter = probes::parameter_of(signature[i]);
    EXPECT_EQ(std::max(std::stoul(std::string(offset_size_type[1])), 4UL), parameter.size) << i;
    EXPECT_THAT(std::string(offset_size_type[2]), types_for(signature[i])) << i;
    if (parameter.reading == TG_READ_NONE) continue;
    EXPECT_EQ(offset_size_type[0], std::to_string(argument++->offset)) << i;
  }
}

TEST_P(RealDriver, TableAgreesWithTheHeadersAndTheExports) {
  const std::string layouts = run({cuda_jobs + "/layouts_" + GetParam()}).out;
  const std::string exports = run({"nm", "-D", "-j", NVIDIA_DIR "/" + GetParam() + "/cuda-compat/libcuda.so.1"}).out;
  unsigned checked = 0;
  for (const std::string_view line : split(layouts, '\n')) {
    const auto fields = split(line, '|');
    for (const probes::CudaExport& row : probes::cuda_exports) {
      if (fields[0] != row.symbol) continue;
      expect_layout(row, fields);
      EXPECT_THAT(exports, HasSubstr(fmt::format("\n{}\n", row.symbol)));
      checked++;
    }
  }
  // Six exports are newer than CUDA 12.9.
  EXPECT_EQ(checked, probes::cuda_export_count - (GetParam() == "12" ? 6 : 0));
  EXPECT_THAT(layouts, HasSubstr(fmt::format("constants|{}|{}|{}|{}|{}|{}\n", +TG_LAUNCH_CONFIG_STREAM,
                                             +TG_ALLOCATION_LOCATION, +TG_LOCATION_IS_DEVICE, +TG_IPC_HANDLE_SIZE,
                                             +TG_HANDLE_IS_DESCRIPTOR, +TG_CUDA_NOT_READY)));
}

INSTANTIATE_TEST_SUITE_P(Cuda, RealDriver, testing::Values("12", "13"), [](const auto& info) { return info.param; });

// The parameter is the recorder. The driver is the host's own.
class Gpu : public CudaTest, public testing::WithParamInterface<std::string> {
 protected:
  void SetUp() override {
    CudaTest::SetUp();
    if (!has_gpu()) GTEST_SKIP() << "it needs other hardware: there is no NVIDIA GPU here";
    use_libraries(NVIDIA_DIR "/12/lib:" NVIDIA_DIR "/13/lib");
  }

  static Traced record(const Words& job) {
    Traced traced = trace(job, {"--cuda", GetParam()});
    EXPECT_EQ(traced.report.at("cuda_processes").at(0).at("recorder"), GetParam()) << traced.err;
    return traced;
  }

  static Words torch(const std::string& how) {
    const char* python = getenv("PYTHON");
    use_libraries("");
    return {python != nullptr ? python : "python3", tests_dir + "/cuda/torch_job.py", how};
  }
};

TEST_P(Gpu, DestroyedStreamIsUsedAgain) { expect_stale_stream(record(scenario("stale_stream"))); }
TEST_P(Gpu, FourThreadsUseOneStream) { expect_shared_stream(record(scenario("shared_stream"))); }
TEST_P(Gpu, StickyErrorIsOneIncident) { expect_sticky_error(record(scenario("sticky_error"))); }
TEST_P(Gpu, ImportIsJoinedToItsExport) { expect_exported_handle(record(scenario("exported_handle"))); }
TEST_P(Gpu, CudaAfterFork) { expect_after_fork(record(scenario("after_fork"))); }

TEST_P(Gpu, OpenMpiCopiesIntoDeviceMemory) {
  const int device = split(run(shell("ls /dev/nvidia[0-9]*")).out, '\n').size() > 1 ? 1 : 0;
  expect_device_pointer(record(mpi_job(folder())), device);
}

TEST_P(Gpu, HealthyTorchJobGivesItsLaunchesAndNoIncident) {
  const Traced traced = record(torch("healthy"));
  EXPECT_EQ(traced.out, "trained\n");
  EXPECT_THAT(traced.report.at("incidents"), IsEmpty());
  EXPECT_THAT(traced.report.at("cuda_processes").at(0).at("stale_uses"), IsEmpty());
  EXPECT_THAT(traced.report.at("cuda_processes").dump(), HasSubstr("cuLaunchKernel"));
}

TEST_P(Gpu, TorchProfilerDoesNotBreakTheJob) { EXPECT_EQ(record(torch("profiled")).out, "trained\n"); }

TEST_P(Gpu, TorchDeviceAssertIsACudaError) {
  const Json error = record(torch("assert")).report.at("incidents").at(0).at("cuda_error");
  EXPECT_EQ(error.at("call").at("result"), 710);
  EXPECT_THAT(error.at("unsynchronized"), Not(IsEmpty()));
}

INSTANTIATE_TEST_SUITE_P(Cuda, Gpu, testing::Values("cupti", "uprobes"), [](const auto& info) { return info.param; });

}  // namespace
}  // namespace tracegpu::test
