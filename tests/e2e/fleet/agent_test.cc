// The always-on agent, watching a cgroup of the test's.
#include <arpa/inet.h>
#include <fcntl.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include <csignal>
#include <filesystem>

#include "agent_harness.h"

namespace tracegpu::test {
namespace {

namespace fs = std::filesystem;
using testing::SizeIs;
using testing::UnorderedElementsAre;

const std::string container(64, 'c');
const std::string pod = "kubepods-pod01234567_89ab_cdef_0123_456789abcdef.slice/cri-containerd-" + container + ".scope";
const std::string slurm_task = "slurmstepd.scope/job_4242/step_0/user/task_0";

class FleetAgent : public CudaTest {
 protected:
  // Most of these tests need no CUDA, and the others ask for the doubles themselves.
  void SetUp() override { EndToEnd::SetUp(); }

  Words watching(const Words& flags = {}) const { return Words{"--cgroup", cgroup_.path()} + flags; }
  Words inside(const Words& command, const std::string& below = "") const {
    fs::create_directories(cgroup_.path() + "/" + below);
    return cgroup_.entering(command, below);
  }
  void crash(const std::string& name = "null_write") const { EXPECT_EQ(run(inside({program(name)})).status, 139); }

 private:
  Cgroup cgroup_;
};

std::string contents_of(const Json& line) { return run({"zstdcat", line.at("file")}).out; }

TEST_F(FleetAgent, EachIncidentIsLabelledAndHoldsItsOwnJobAlone) {
  Subprocess older(
      inside(as_user(1, {"env", "RANK=3", public_copy(program("flood")), "first-secret", "3"}), slurm_task));
  older.wait_for("ready");
  Agent agent(watching({"--host", "node-7"}));
  Subprocess newer(inside(as_user(65534, {public_copy(program("flood")), "second-secret", "3"}), pod));
  newer.wait_for("ready");
  older.type("x");
  agent.incidents(1);
  newer.type("x");
  const auto lines = agent.incidents(2);

  EXPECT_EQ(lines[0].at("pid"), older.pid());
  EXPECT_EQ(lines[0].at("host"), "node-7");
  EXPECT_EQ(lines[0].at("user"), "daemon");
  EXPECT_EQ(lines[0].at("slurm_job"), "4242");
  EXPECT_EQ(lines[0].at("rank"), 3);
  EXPECT_EQ(lines[0].at("finding"), "null-pointer");
  EXPECT_EQ(lines[1].at("container"), container);
  EXPECT_EQ(lines[1].at("pod_uid"), "01234567-89ab-cdef-0123-456789abcdef");
  EXPECT_THAT(contents_of(lines[0]), testing::AllOf(HasSubstr("first-secret"), Not(HasSubstr("second-secret"))));
  EXPECT_THAT(contents_of(lines[1]), testing::AllOf(HasSubstr("second-secret"), Not(HasSubstr("first-secret"))));

  const Json newest = reported({});
  EXPECT_EQ(newest.at("pid"), newer.pid());
  EXPECT_EQ(newest.at("container"), container);
  EXPECT_TRUE(has_frames(newest.at("threads").at(0), {"write_to", "main"}));
  EXPECT_TRUE(has_frames(thread_in(newest, "sleep_for_ever").at("creator"), {"start_lasting_thread"}));
  for (const Words& query :
       {Words{std::to_string(older.pid())}, {"--pid", std::to_string(older.pid())}, {"--job", "4242"}})
    EXPECT_EQ(reported(query).at("pid"), older.pid());
  EXPECT_THAT(listed({"flood"}), SizeIs(2));
  EXPECT_THAT(listed({"--name", "flood", "--job", "cccccccccccc"}), SizeIs(1));
  EXPECT_THAT(listed({"--since", "1 hour ago"}), SizeIs(2));
  EXPECT_THAT(listed({"--since", "2200-01-01"}), IsEmpty());
  EXPECT_THAT(run({trace_gpu, "list", "--store", "store"}).out, HasSubstr("4242 rank 3"));
  EXPECT_THAT(run({trace_gpu, "report", "--store", "store", "nothing"}).err, HasSubstr("no incident matches"));

  const std::string reader = public_copy(trace_gpu);
  const Outcome own = run(as_user(1, {reader, "list", "--store", "store", "--json"}));
  EXPECT_THAT(own.out, testing::AllOf(HasSubstr("daemon"), Not(HasSubstr("nobody"))));
  EXPECT_THAT(run(as_user(1, {reader, "report", "--store", "store"})).out, HasSubstr("Slurm job 4242"));
  EXPECT_THAT(run(as_user(1, {reader, "report", lines[1].at("file")})).err, HasSubstr("permission denied"));
  EXPECT_THAT(run(as_user(2, {reader, "list", "--store", "store"})).err, HasSubstr("other users' incidents need sudo"));
  EXPECT_NE(run(as_user(1, {"truncate", "-s0", lines[0].at("file")})).status, 0);
}

TEST_F(FleetAgent, SetuidProgramsIncidentIsRootsAndItsWrapperIsNoSecondIncident) {
  const std::string raised = public_copy(program("null_write"));
  chmod(raised.c_str(), 04755);
  Agent agent(watching());
  // timeout repeats its child's signal on itself.
  EXPECT_EQ(run(inside(as_user(1, {"timeout", "100", raised}))).status, 139);
  const auto lines = agent.stop();
  ASSERT_THAT(lines, SizeIs(1));
  EXPECT_EQ(lines[0].at("comm"), "null_write");
  EXPECT_EQ(lines[0].at("uid"), 0);
}

TEST_F(FleetAgent, RoutineKillIsCountedAndARanksKillIsSaved) {
  Agent agent(watching());
  run(inside(shell("kill -9 $$")));
  run(inside(Words{"env", "RANK=0"} + shell("kill -9 $$")));
  run(inside({"env", "RANK=1", program("launcher")}));
  agent.incidents(2);
  EXPECT_EQ(agent.metric("tracegpu_routine_kills_total"), 1);
  EXPECT_EQ(agent.metric(R"(tracegpu_incidents_total{kind="crash",signal="SIGSEGV",finding="null-pointer",)"
                         R"(blame="unknown",action="unknown",root="true"})"),
            1);
  EXPECT_THAT(values_of(agent.stop(), "kind"), UnorderedElementsAre("kill", "crash"));
  EXPECT_THAT(reported({"launcher"}).at("consequences"), SizeIs(3));
}

TEST_F(FleetAgent, DescriptorLossIsSavedOnceWhileTheJobRunsOn) {
  Agent agent(watching());
  Subprocess job(inside({program("drops_at_limit")}));
  EXPECT_EQ(agent.incidents(1)[0].at("kind"), "fd-loss");
  EXPECT_TRUE(has_frames(reported({}).at("threads").at(0), {"collect"}));
  EXPECT_EQ(agent.metric(R"(tracegpu_fds_dropped_total{reason="limit"})"), 7);
  EXPECT_EQ(agent.metric(R"(tracegpu_fd_transfers_total{end="sent"})"), 5);
  job.type("x");
  job.finish();
  EXPECT_THAT(agent.stop(), SizeIs(1));
}

TEST_F(FleetAgent, ThousandCrashesLeaveABoundedStoreAnExactCountAndAnUnrelatedIncident) {
  Agent agent(watching({"--store-size", "1M"}));
  crash("use_after_unmap");
  Subprocess loop(inside({program("crash_loop"), "1000"}));
  agent.incidents(2);
  crash("null_call");
  loop.finish();
  EXPECT_THAT(agent.stop(), SizeIs(1002));

  const Json looping = listed({"crash_loop"});
  ASSERT_THAT(looping, SizeIs(1));
  EXPECT_EQ(looping.at(0).at("count"), 1000);
  EXPECT_EQ(looping.at(0).at("incidents").back().at("finding"), "null-pointer");
  EXPECT_TRUE(has_frames(reported({"crash_loop"}).at("threads").at(0), {"handle_request"}));
  EXPECT_EQ(reported({"use_after_unmap"}).at("findings").at(0).at("id"), "use-after-unmap");
  EXPECT_TRUE(has_frames(reported({"null_call"}).at("threads").at(0), {"main"}));
  std::uintmax_t bytes = 0, recordings = 0;
  for (const auto& file : fs::directory_iterator("store/0")) {
    bytes += file.file_size();
    recordings += file.path().extension() == ".tgpu" ? 1 : 0;
  }
  EXPECT_LE(bytes, 1U << 20);
  EXPECT_LE(recordings, 5U);
}

TEST_F(FleetAgent, StoreSurvivesSigkillAndARestartAndHasOneAgent) {
  Agent first(watching());
  EXPECT_THAT(run(Words{trace_gpu, "agent", "--store", "store", "--listen", "off"} + watching()).err,
              HasSubstr("another agent is using it"));
  Subprocess loop(inside({program("crash_loop"), "1000000"}));
  first.incidents(10);
  first.process().signal(SIGKILL);
  first.process().finish();
  loop.signal(SIGKILL);
  loop.finish();
  const std::size_t announced = first.incidents(0).size();
  const std::size_t saved = listed().at(0).at("count");
  EXPECT_GE(saved, announced);

  Agent second(watching());
  run(inside({program("crash_loop"), "1"}));
  EXPECT_EQ(second.incidents(1)[0].at("count"), saved + 1);
  for (const auto& file : fs::directory_iterator("store/0")) {
    if (file.path().extension() == ".json") continue;
    EXPECT_THAT(run({trace_gpu, "report", file.path()}).err, IsEmpty());
  }
}

TEST_F(FleetAgent, FullDiskIsCountedAndSurvived) {
  fs::create_directory("store");
  Agent agent(
      watching(), "store",
      {"unshare", "--mount", "sh", "-c", R"(mount -t tmpfs -o size=256k,mode=755 none store && exec "$@")", "sh"});
  const std::string store = "/proc/" + std::to_string(agent.process().pid()) + "/root" + folder() + "/store";
  write_text(store + "/filler", std::string(256 << 10, 'x'));
  crash();
  const Json refused = agent.incidents(1)[0];
  EXPECT_EQ(refused.at("finding"), "null-pointer");
  EXPECT_EQ(refused.at("file"), nullptr);
  EXPECT_THAT(refused.at("error"), HasSubstr("no space left"));
  EXPECT_GE(agent.metric("tracegpu_store_errors_total"), 1);
  EXPECT_TRUE(fs::is_empty(store + "/0") || fs::exists(store + "/0/.unfinished"));

  fs::remove(store + "/filler");
  crash("null_call");
  EXPECT_EQ(agent.incidents(2)[1].at("error"), nullptr);
  EXPECT_EQ(Json::parse(run({trace_gpu, "list", "--json", "--store", store}).out).at("groups").size(), 2U);
}

Fd connect_and_send(const std::string& address, const std::string& bytes) {
  const sockaddr_in to{AF_INET, htons(std::stoi(address.substr(address.find(':') + 1))), {htonl(INADDR_LOOPBACK)}};
  Fd client(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  EXPECT_EQ(connect(client.get(), reinterpret_cast<const sockaddr*>(&to), sizeof(to)), 0);
  send(client.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL | MSG_DONTWAIT);
  return client;
}

TEST_F(FleetAgent, SlowAndMalformedClientsStallNothing) {
  Agent agent(watching());
  const auto open_files = [&] {
    return std::ranges::distance(fs::directory_iterator("/proc/" + std::to_string(agent.process().pid()) + "/fd"));
  };
  const auto before = open_files();
  const Words requests{"",
                       "GET /metrics HTTP/1.1\r\nHost",
                       std::string("\0\xff\r\n\r\n", 6),
                       std::string(100000, 'A'),
                       "POST /metrics HTTP/1.1\r\nContent-Length: 99999999\r\n\r\n",
                       "GET /metrics HTTP/1.1\r\n\r\n"};
  std::vector<Fd> clients;
  for (std::size_t i = 0; i < 300; i++)
    clients.push_back(connect_and_send(agent.address(), requests[i % requests.size()]));
  EXPECT_EQ(agent.get("/healthz"), "ok\n");
  // The older ones go to make room, and not because their time is up: a younger one is still being waited for.
  wait_until("the surplus is closed", [&] { return open_files() <= before + 66; });
  char byte = 0;
  EXPECT_EQ(recv(clients[clients.size() - requests.size()].get(), &byte, 1, MSG_DONTWAIT), -1);
  crash();
  agent.incidents(1);
  EXPECT_EQ(agent.metric("tracegpu_store_recordings"), 1);
  EXPECT_THAT(agent.get("/other"), HasSubstr("serves /metrics"));
}

TEST_F(FleetAgent, LogReaderThatStallsStopsNoSaving) {
  mkfifo("store.log", 0600);
  const Fd unread(open_file("store.log", O_RDWR));
  Agent agent(watching());
  run(inside({program("crash_loop"), "400"}));
  crash();
  wait_until("both are saved", [] { return listed().size() == 2; });
  agent.process().signal(SIGTERM);
  EXPECT_EQ(agent.process().finish().status, 0);
}

TEST_F(FleetAgent, CuptiJobIsPickedUpAndOthersGetNoProbesOnLaunches) {
  use_doubles();
  Agent agent(watching());
  const auto incident_of = [&](const Words& command, const std::string& pause) {
    const std::size_t earlier = agent.incidents(0).size();
    Subprocess job(inside(command));
    job.wait_for(pause);
    // Once a later incident is out, the agent has seen all that the job has mapped.
    crash();
    agent.incidents(earlier + 1);
    job.type("x");
    job.finish();
    agent.incidents(earlier + 2);
    return reported({std::to_string(job.pid())});
  };
  const Json injected = incident_of(
      Words{"env", "CUDA_INJECTION64_PATH=" + injected_library} + scenario("paused_sticky_error"), "set up");
  EXPECT_EQ(injected.at("cuda").at("recorder"), "cupti");
  EXPECT_THAT(injected.at("cuda_error").dump(), HasSubstr("cuLaunchKernel"));
  EXPECT_GE(agent.metric(R"(tracegpu_cuda_errors_total{error="CUDA_ERROR_ILLEGAL_ADDRESS"})"), 1);

  const Json probed = incident_of(scenario("stale_stream") + Words{"wait"}, "ready");
  EXPECT_THAT(probed.at("cuda").dump(), HasSubstr("cuStreamDestroy"));
  EXPECT_THAT(probed.at("cuda").dump(), HasSubstr("not probed without --cuda uprobes"));
  EXPECT_THAT(probed.at("threads").dump(), Not(HasSubstr("\"call\":\"cuLaunchKernel")));
}

// What /proc shows of a newcomer is dated at its first exec, so a second exec clears it.
TEST_F(FleetAgent, DriverIsProbedWhenTheAgentLooksLate) {
  use_doubles();
  Agent agent(watching());
  agent.process().signal(SIGSTOP);
  Subprocess job(inside(Words{"env"} + scenario("stale_stream") + Words{"wait"}));
  job.wait_for("ready");
  agent.process().signal(SIGCONT);
  crash();
  agent.incidents(1);
  job.type("x");
  job.finish();
  agent.incidents(2);
  EXPECT_THAT(reported({std::to_string(job.pid())}).at("cuda").dump(), HasSubstr("cuStreamDestroy"));
}

TEST_F(FleetAgent, FlagsWinOverTheFileAndMistakesAreRefused) {
  write_text("agent.toml", "store = \"elsewhere\"\r\nstore_size = 2 MB\r\n");
  const Agent agent(watching({"--config", "agent.toml"}));
  EXPECT_EQ(agent.metric("tracegpu_store_limit_bytes"), 2 << 20);
  EXPECT_FALSE(fs::exists("elsewhere"));

  const auto refusal = [&](const Words& flags) { return run(Words{trace_gpu, "agent"} + watching(flags)); };
  write_text("agent.toml", "\nstore_sise = 1\n");
  const Outcome misspelt = refusal({"--config", "agent.toml"});
  EXPECT_EQ(misspelt.status, 2);
  EXPECT_THAT(misspelt.err, HasSubstr("agent.toml:2: unknown key \"store_sise\""));
  const Outcome vague = refusal({"--store", "untouched", "--store-age", "7"});
  EXPECT_EQ(vague.status, 2);
  EXPECT_THAT(vague.err, HasSubstr("--store-age: \"7\" is not a duration with a unit"));
  EXPECT_FALSE(fs::exists("untouched"));
  EXPECT_THAT(refusal({"--store", "other", "--listen", agent.address()}).err, HasSubstr("address already in use"));
  EXPECT_THAT(refusal({"--store", folder(), "--listen", "off"}).err,
              HasSubstr("another user owns it or can write to it"));
  EXPECT_THAT(run(Words{trace_gpu} + watching() + Words{"agent", "--samples", "0"}).err,
              HasSubstr("go after the word agent"));
}

}  // namespace
}  // namespace tracegpu::test
