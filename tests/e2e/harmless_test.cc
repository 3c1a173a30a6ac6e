// Probes and open files change nothing for a job, or for whoever cleans up after it.
#include <csignal>
#include <filesystem>

#include "agent_harness.h"

namespace tracegpu::test {
namespace {

constexpr char unharmed[] = "backtrace whole\ncaught\nlock free\nfiber finished\nno new mapping\n";

// A mount namespace with a tmpfs at `m`.
class PrivateMount {
 public:
  PrivateMount()
      : holder_(Words{"unshare", "--mount"} + shell("mkdir -p m; mount -t tmpfs none m; echo ready; read x")) {
    holder_.wait_for("ready");
  }
  Words entering() const { return {"nsenter", "--mount", "--wd", "--target", std::to_string(holder_.pid())}; }
  Outcome run_script(const std::string& script) const { return run(entering() + shell(script)); }
  bool is_empty() const { return run_script("test $(stat -fc '%b = %f' m)").status == 0; }

 private:
  Subprocess holder_;
};

// This suite runs on the guest kernels too.
class Harmless : public CudaTest {
 protected:
  // Returns once the agent has met all that came before.
  void catch_up(const Agent& agent) {
    run(cgroup_.entering({program("null_write")}));
    agent.incidents(++incidents_);
  }

  Cgroup cgroup_;
  std::size_t incidents_ = 0;
};

TEST_F(Harmless, ProbedCallCanBeUnwoundThrownOutOfCancelledAndLeftByAFiber) {
  ASSERT_EQ(run({cuda_jobs + "/cuda_unwinding"}).out, unharmed);
  const Traced traced = trace({cuda_jobs + "/cuda_unwinding"});
  EXPECT_EQ(traced.out, unharmed);
  EXPECT_THAT(objects_of(traced.report.at("cuda_processes").at(0), "device memory"), Not(IsEmpty()));
}

TEST_F(Harmless, ProcessThatTheAgentDoesNotWatchIsUnharmedByItsProbes) {
  const Agent agent({"--cgroup", cgroup_.path()});
  const Subprocess watched(cgroup_.entering(scenario("stale_stream") + Words{"wait"}));
  watched.wait_for("ready");
  catch_up(agent);
  EXPECT_EQ(run({cuda_jobs + "/cuda_unwinding"}).out, unharmed);
}

TEST_F(Harmless, ScriptCanUnmountWhatItHasJustRun) {
  const std::string script = "mkdir m; for i in $(seq 5); do mount -t tmpfs none m; cp /bin/sleep " + doubles +
                             "/libcudart.so.13 m; LD_PRELOAD=m/libcudart.so.13 m/sleep .3; umount m || exit; done";
  const Traced traced = trace(Words{"unshare", "--mount"} + shell(script));
  EXPECT_EQ(traced.status, 0) << traced.err;
}

TEST_F(Harmless, EpilogCanUnmountWhatTheAgentHasProbed) {
  for (const Words& route : {Words{}, Words{"--without", "uprobe-multi"}}) {
    const PrivateMount mount;
    mount.run_script("cp " + doubles + "/libcuda*.so.* m");
    const Agent agent(Words{"--cgroup", cgroup_.path()} + route, route.empty() ? "store" : "old");
    Subprocess job(
        cgroup_.entering(mount.entering() + Words{"env", "LD_LIBRARY_PATH=m"} + torch_double("end_once_probed")));
    EXPECT_EQ(job.finish().status, 0);
    EXPECT_EQ(mount.run_script("umount m").err, "");
  }
}

TEST_F(Harmless, SpaceOfAnUnloadedPluginAndOfADeletedInterpreterIsFreed) {
  const PrivateMount mount;
  const Agent agent({"--cgroup", cgroup_.path()});
  mount.run_script("cp /usr/bin/python3 " + doubles + "/libcudart.so.13 m");
  Subprocess first(
      cgroup_.entering(mount.entering() + Words{"env", "PYTHONHOME=/usr", "m/python3", "-c", "input('ready')"}));
  Subprocess second(
      cgroup_.entering(mount.entering() + Words{"/usr/bin/python3", "-c",
                                                "import _ctypes; plugin = _ctypes.dlopen('m/libcudart.so.13'); "
                                                "input('ready'); _ctypes.dlclose(plugin); input()"}));
  first.wait_for("ready");
  second.wait_for("ready");
  catch_up(agent);
  first.type("\n");
  second.type("\n");
  first.finish();
  mount.run_script("rm m/*");
  wait_until("the files' space is free", [&] { return mount.is_empty(); });
  EXPECT_TRUE(second.running());
}

// CRIU needs a kernel that is built for it, so ctest lists this suite only for the guests.
class Criu : public Harmless {
 protected:
  static void criu(const Words& words) {
    const Outcome outcome = run(Words{"/usr/sbin/criu"} + words + Words{"--images-dir", "images", "-o", "log"});
    if (outcome.status != 0) throw std::runtime_error(outcome.err + read_file("images/log").value_or(""));
  }

  // The job passes every kind of probe once for each step, and fails at the last.
  void start() {
    std::filesystem::create_directory("images");
    // What is still in the shell's session when that ends is killed.
    const std::string detach = R"(setsid sh -c ': >detached; exec "$@"' sh "$@" </dev/null >/dev/null 2>&1 &
        until [ -e detached ]; do sleep 0.1; done)";
    run(cgroup_.entering(Words{"sh", "-c", detach, "sh"} + torch_double("steps_for_a_checkpoint")));
    take_step(1);
    pid_ = read_file("done-1").value();
  }

  static void take_step(int step) {
    write_text("go-" + std::to_string(step), "");
    wait_until("the job has taken a step", [&] { return std::filesystem::exists("done-" + std::to_string(step)); });
  }

  std::string pid_;
};

TEST_F(Criu, JobThatIsDumpedUnderTheAgentRunsOnWhereThereIsNone) {
  Agent agent({"--cgroup", cgroup_.path()});
  start();
  criu({"dump", "--tree", pid_});
  agent.stop();
  wait_until("its pid is free", [&] { return !std::filesystem::exists("/proc/" + pid_); });
  criu({"restore", "--restore-detached"});
  take_step(2);
  kill(std::stoi(pid_), SIGKILL);
}

TEST_F(Criu, JobThatIsLeftRunningIsProbedAgain) {
  const Agent agent({"--cgroup", cgroup_.path()});
  start();
  criu({"dump", "--tree", pid_, "--leave-running"});
  take_step(2);
  write_text("go-3", "");
  EXPECT_EQ(agent.incidents(1).at(0).at("kind"), "cuda-error");
}

}  // namespace
}  // namespace tracegpu::test
