// A job that runs out of GPU memory is told who held it. The jobs run on the doubles of libcuda and NVML.
#include "agent_harness.h"

namespace tracegpu::test {
namespace {

constexpr char torch_is_full[] = "CUDA out of memory. Tried to allocate 20.00 GiB.";

class GpuMemory : public CudaTest {
 protected:
  void SetUp() override {
    CudaTest::SetUp();
    use_libraries(doubles + "/nvml:" + doubles);
    setenv("NVML_DOUBLE_USERS", (folder() + "/users").c_str(), 1);
  }
  void TearDown() override {
    unsetenv("NVML_DOUBLE_USERS");
    CudaTest::TearDown();
  }

  static Words job(const std::string& users, const std::string& how, const std::string& message = torch_is_full) {
    return {"/usr/bin/python3", tests_dir + "/python/gpu_memory.py", users, how, message};
  }
  static Words neighbour(int uid) { return as_user(uid, shell("echo ready; read line")); }
};

TEST_F(GpuMemory, LeftoverOfAnEarlierJobIsNamed) {
  Subprocess leftover(shell("echo ready; read line"));
  leftover.wait_for("ready");
  const std::string pid = std::to_string(leftover.pid());
  const Traced traced = trace_python(job("1 " + pid + " 70\n1 SELF 9", "device"));
  expect_cause(traced, "gpu-out-of-memory");
  EXPECT_THAT(traced.err, says("GPU 1 ran out of memory while 70 GiB of its 80 GiB was held by sh (pid " + pid +
                               "), outside this job"));
  EXPECT_THAT(traced.err, says("This process held 9 GiB."));
  EXPECT_THAT(traced.err, says("cuMemAlloc returned CUDA_ERROR_OUT_OF_MEMORY for 20 GiB"));
  EXPECT_EQ(traced.incident().at("action"), "retry-elsewhere");
}

TEST_F(GpuMemory, RankWithAContextOnTheWrongDeviceIsTheJobsFault) {
  const Traced traced = trace_python(Words{"env", "RANK=0"} + job("0 SELF 76\n0 RANK1 3\n1 RANK1 60", "device"));
  EXPECT_THAT(traced.err, says("3 GiB of its 80 GiB was held by 1 other rank whose own GPU is another"));
  EXPECT_EQ(traced.incident().at("blame"), "job");
}

TEST_F(GpuMemory, JobThatIsAloneOnItsGpuIsToldSo) {
  const Traced traced = trace_python(job("0 SELF 79\n1 1 80", "device", "cuDNN error: CUDNN_STATUS_INTERNAL_ERROR"));
  expect_cause(traced, "gpu-out-of-memory");
  EXPECT_EQ(traced.incident().at("findings").at(0).at("confidence"), "likely");
  EXPECT_THAT(traced.err, says("No other process held any."));
  EXPECT_EQ(traced.incident().at("action"), "fix");
}

TEST_F(GpuMemory, PinnedMemoryIsTheHosts) {
  expect_cause(trace_python(job("0 SELF 9", "pinned", "CUDA error: out of memory")), "allocation-failed");
}

TEST_F(GpuMemory, RefusalThatTheJobGotOverExplainsNothing) {
  expect_cause(trace_python(job("0 SELF 79", "device", "the loss is NaN")), "python-exception");
}

TEST_F(GpuMemory, TensorFlowIsKnownWithoutItsMessage) {
  const Traced traced = trace_python(job("0 SELF 79", "tensorflow"));
  expect_cause(traced, "gpu-out-of-memory");
  EXPECT_THAT(traced.err, says("This process held 79 GiB."));
}

TEST_F(GpuMemory, OtherUsersProcessIsNamedOnlyToRoot) {
  Subprocess other(neighbour(54321));
  other.wait_for("ready");
  const std::string pid = std::to_string(other.pid()), users = "0 " + pid + " 70\n0 SELF 9";
  EXPECT_THAT(trace_python(job(users, "device")).err, says("held by sh (pid " + pid + ") of another user"));

  const Cgroup cgroup;
  const Agent agent({"--cgroup", cgroup.path()});
  run(shell("chmod 666 users"));
  public_copy(doubles + "/libcuda.so.1");
  Words command = job(users, "device");
  command[1] = public_copy(command[1]);
  Subprocess failing(cgroup.entering(as_user(54322, Words{"env", "LD_LIBRARY_PATH=" + folder()} + command)));
  agent.wait_for_metric("tracegpu_processes", 1);
  failing.type("\n");
  const Json line = agent.incidents(1).at(0);
  EXPECT_THAT(line.at("summary").get<std::string>(), HasSubstr("was held by another user's process"));
  EXPECT_THAT(run({"zstdcat", line.at("file")}).out, Not(HasSubstr("\"pid\":" + pid)));
}

}  // namespace
}  // namespace tracegpu::test
