#include "cuda_harness.h"

namespace tracegpu::test {

using testing::SizeIs;

bool has_gpu() { return run(shell("ls /dev/nvidia[0-9]*")).status == 0; }

Words scenario(const std::string& name) { return {cuda_jobs + "/cuda_scenarios", name}; }

Words error_job(const std::string& name) { return {cuda_jobs + "/cuda_errors", name}; }

Words torch_double(const std::string& name) {
  return {"env", "PROFILER=" + doubles + "/wheel/libprofiler_double.so", "/usr/bin/python3",
          tests_dir + "/python/torch_double.py", name};
}

Words mpi_job(const std::string& folder) {
  return shell(
      "export TMPDIR=" + folder +
      " HWLOC_COMPONENTS=-gl PATH=$PATH:/usr/sbin; exec unshare -n sh -c 'ip link set lo up && exec mpirun -n 2"
      " --allow-run-as-root --oversubscribe --mca pml ob1 --mca btl self,vader --mca opal_cuda_support 0"
      " --mca btl_vader_backing_directory $TMPDIR --mca oob_tcp_if_include lo " +
      cuda_jobs + "/cuda_broadcast'");
}

std::vector<Json> objects_of(const Json& process, const std::string& kind) {
  std::vector<Json> objects;
  for (const char* list : {"live", "destroyed"}) {
    for (const Json& object : process.at(list)) {
      if (object.at("kind") == kind) objects.push_back(object);
    }
  }
  return objects;
}

void CudaTest::SetUp() {
  EndToEnd::SetUp();
  use_doubles();
}

void CudaTest::use_doubles() { use_libraries(from_conda(doubles, "scripts/install-cuda")); }

void CudaTest::inject_library() { setenv("CUDA_INJECTION64_PATH", injected_library.c_str(), 1); }

void CudaTest::TearDown() {
  unsetenv("CUDA_INJECTION64_PATH");
  unsetenv("TRACE_GPU_CUPTI");
  unsetenv("LD_LIBRARY_PATH");
  EndToEnd::TearDown();
}

void CudaTest::use_libraries(const std::string& path) { setenv("LD_LIBRARY_PATH", path.c_str(), 1); }

void expect_cause(const Traced& traced, const std::string& id) {
  const Words ids = values_of(traced.incident().at("findings"), "id");
  EXPECT_EQ(ids.empty() ? "" : ids[0], id) << traced.err << traced.out;
}

void expect_stale_stream(const Traced& traced) {
  const Json& process = traced.report.at("cuda_processes").at(0);
  ASSERT_THAT(process.at("stale_uses"), SizeIs(1));
  const Json& use = process.at("stale_uses").at(0);
  EXPECT_EQ(use.at("call").at("call"), "cuLaunchKernel");
  EXPECT_EQ(use.at("call").at("kernel"), "demo::scale");
  EXPECT_EQ(use.at("call").at("stream"), use.at("object").at("handle"));
  EXPECT_EQ(use.at("object").at("made").at("tid"), process.at("pid"));
  EXPECT_EQ(use.at("object").at("destroyed").at("call"), "cuStreamDestroy");
  EXPECT_NE(use.at("object").at("destroyed").at("tid"), process.at("pid"));
}

void expect_shared_stream(const Traced& traced) {
  EXPECT_THAT(traced.report.at("incidents"), IsEmpty());
  std::vector<std::size_t> users;
  // The thread that made a stream has not used it.
  for (const Json& stream : objects_of(traced.report.at("cuda_processes").at(0), "stream"))
    users.push_back(stream.at("used_by").size());
  EXPECT_THAT(users, testing::UnorderedElementsAre(4, 1, 1, 1, 1));
}

void expect_sticky_error(const Traced& traced) {
  const Json& incident = traced.incident();
  EXPECT_EQ(incident.at("kind"), "cuda-error");
  EXPECT_THAT(values_of(incident.at("findings"), "id"), Contains("cuda-sticky-error"));
  const Json& error = incident.at("cuda_error");
  EXPECT_EQ(error.at("call").at("call"), "cuStreamSynchronize");
  EXPECT_EQ(error.at("call").at("result"), 700);
  EXPECT_EQ(error.at("device"), 0);
  EXPECT_THAT(values_of(error.at("unsynchronized"), "kernel"), ElementsAre("demo::scale", "bad_store"));
  EXPECT_THAT(traced.err, says("CUDA_ERROR_ILLEGAL_ADDRESS in cuda_scenarios"));
  EXPECT_EQ(traced.status, 1);
}

void expect_exported_handle(const Traced& traced) {
  const Json& processes = traced.report.at("cuda_processes");
  ASSERT_THAT(processes, SizeIs(2));
  const Json& imports = processes.at(1).at("shares");
  ASSERT_THAT(values_of(imports, "kind"), ElementsAre("memory handle", "device memory"));
  for (const Json& import : imports) {
    ASSERT_NE(import.at("from"), nullptr) << import;
    EXPECT_EQ(import.at("from").at("pid"), processes.at(0).at("pid"));
    EXPECT_EQ(import.at("from").at("device"), 0);
  }
  EXPECT_EQ(imports.at(0).at("from").at("size"), 4 << 20);
  EXPECT_EQ(imports.at(1).at("from").at("size"), 6 << 20);
  EXPECT_EQ(objects_of(processes.at(1), "mapped memory").at(0).at("imported"), true);
  EXPECT_EQ(processes.at(1).at("inherited"), nullptr) << "it was forked before CUDA was initialized";
}

void expect_after_fork(const Traced& traced) {
  const Json& incident = traced.incident();
  const Json& inherited = incident.at("cuda").at("inherited");
  ASSERT_NE(inherited, nullptr);
  expect_cause(traced, "cuda-after-fork");
  EXPECT_EQ(inherited.at("pid"), incident.at("parent_pid"));
  EXPECT_EQ(inherited.at("initialized").at("call"), "cuInit");
  EXPECT_EQ(objects_of(incident.at("cuda"), "stream").at(0).at("made").at("pid"), incident.at("parent_pid"));
  EXPECT_EQ(traced.crashed_thread().at("cuda").at("recent").at(0).at("call"), "cuLaunchKernel");
}

void expect_device_pointer(const Traced& traced, int device) {
  const Json& incident = traced.incident();
  EXPECT_EQ(incident.at("rank"), 1);
  EXPECT_TRUE(has_frames(traced.crashed_thread(), {"MPI_Bcast", "main"}));
  const Json& memory = incident.at("cuda").at("fault_memory");
  ASSERT_NE(memory, nullptr);
  expect_cause(traced, "device-pointer-on-host");
  EXPECT_EQ(memory.at("device"), device);
  EXPECT_EQ(memory.at("made").at("call"), "cuMemAlloc");
  EXPECT_EQ(traced.crashed_thread().at("cuda").at("device"), 0);
}

}  // namespace tracegpu::test
