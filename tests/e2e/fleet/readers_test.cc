// What `collect`, `list` and `report` say of a job, straight after it and to the job's own user.
#include <csignal>
#include <filesystem>

#include "agent_harness.h"

namespace tracegpu::test {
namespace {

using testing::SizeIs;

class StoreReaders : public EndToEnd {
 protected:
  static constexpr int alice = 1, bob = 2;

  Words watching(const Words& flags = {}) const { return Words{"--cgroup", cgroup_.path()} + flags; }
  Words in_job(const std::string& id, const Words& command) const {
    return cgroup_.entering(as_user(alice, Words{"env", "SLURM_JOB_ID=" + id} + command));
  }
  static Words reader(int user, const Words& words) {
    return as_user(user, Words{public_copy(trace_gpu)} + words + Words{"--store", "store"});
  }
  static Outcome collect(int user, const std::string& id) {
    return run(reader(user, {"collect", "--job", id, "-o", "job-" + id}));
  }
  static Json state_of(int user, const std::string& id) {
    return Json::parse(run(reader(user, {"list", "--json", "--job", id})).out).at("job_state");
  }

 private:
  Cgroup cgroup_;
};

TEST_F(StoreReaders, CollectInsideTheBatchScriptFindsTheFailureJustBeforeIt) {
  const Agent agent(watching({"--snapshots", "off"}));
  const std::string script = public_copy(program("null_write")) + "; " + public_copy(trace_gpu) +
                             " collect --store store --job $SLURM_JOB_ID -o job-$SLURM_JOB_ID";
  for (const std::string id : {"1", "2", "3"}) {
    const Outcome outcome = run(in_job(id, shell(script)));
    EXPECT_EQ(outcome.status, 0) << outcome.err;
    EXPECT_THAT(run({trace_gpu, "report", "job-" + id}).out, HasSubstr(", job " + id + ")"));
  }
}

TEST_F(StoreReaders, JobWithNoFailureIsToldFromOneThatWasNeverSeenButNotToAnotherUser) {
  const Agent agent(watching());
  Subprocess job(in_job("7", shell("echo ready; read line")));
  job.wait_for("ready");
  EXPECT_EQ(state_of(alice, "7"), "running");
  EXPECT_EQ(collect(alice, "7").status, 0);
  job.type("\n");
  job.finish();
  const Outcome ended = collect(alice, "7"), unseen = collect(alice, "8"), others = collect(bob, "7");
  EXPECT_EQ(ended.status, 0);
  EXPECT_THAT(ended.err, HasSubstr("job 7 has ended, and had no incident on this host\n"));
  EXPECT_TRUE(std::filesystem::is_empty("job-7"));
  EXPECT_THAT(run(reader(alice, {"report", "--job", "7"})).err, HasSubstr("job 7 has ended"));
  EXPECT_EQ(unseen.status, 1);
  EXPECT_THAT(unseen.err, HasSubstr("the agent has seen no job 8 of yours"));
  EXPECT_EQ(others.status, 1);
  EXPECT_THAT(others.err, HasSubstr("the agent has seen no job 7 of yours"));
  EXPECT_EQ(state_of(bob, "7"), "not-seen");
  EXPECT_EQ(state_of(0, "7"), "ended");
}

TEST_F(StoreReaders, WaitCoversWhatIsStillInTheKernelAndHasABound) {
  Agent agent(watching());
  agent.process().signal(SIGSTOP);
  run(in_job("7", {public_copy(program("null_write"))}));
  const Outcome impatient = run(reader(alice, {"report", "--job", "7", "--wait", "200ms"}));
  EXPECT_EQ(impatient.status, 1);
  EXPECT_THAT(impatient.err, HasSubstr("the agent has not caught up after 200 ms"));

  Subprocess patient(reader(alice, {"report", "--job", "7"}));
  patient.wait_for("waiting up to");
  agent.process().signal(SIGCONT);
  EXPECT_THAT(patient.finish().out, HasSubstr("SIGSEGV"));
}

TEST_F(StoreReaders, NobodyWaitsForAnAgentThatWasKilled) {
  Agent agent(watching());
  run(in_job("7", {public_copy(program("null_write"))}));
  agent.incidents(1);
  agent.process().signal(SIGKILL);
  agent.process().finish();
  const Outcome outcome = run(reader(alice, {"collect", "--job", "8", "-o", "job", "--wait", "1d"}));
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.err, HasSubstr("no agent has said whether job 8 ran"));
  EXPECT_EQ(state_of(alice, "7"), "failed");
}

TEST_F(StoreReaders, ClientsThatAreSilentOrManyKeepNobodyOutAndSplitNoIncident) {
  Agent agent(watching());
  const Subprocess silent(as_user(bob, {"/usr/bin/python3", "-c", R"(
import socket, sys
clients = [socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) for _ in range(300)]
for client in clients:
    client.connect("store/status.socket")
print("ready", flush=True)
sys.stdin.read())"}));
  silent.wait_for("ready");
  run(in_job("7", {"env", "RANK=1", public_copy(program("launcher"))}));
  std::vector<std::unique_ptr<Subprocess>> readers(24);
  for (auto& each : readers) each = std::make_unique<Subprocess>(reader(alice, {"list", "--job", "7"}));
  for (const auto& each : readers) EXPECT_THAT(each->finish().out, HasSubstr("SIGSEGV"));
  EXPECT_THAT(agent.stop(), SizeIs(1));
}

TEST_F(StoreReaders, EachJobOfASweepHasItsOwnReport) {
  const Agent agent(watching());
  constexpr int jobs = 24;
  const auto text_of = [](int job) { return "no shard " + std::to_string(job); };
  for (int job = 1; job <= jobs; job++)
    run(in_job(std::to_string(job), {public_copy(program("last_words")), "throw", text_of(job)}));
  for (int job = 1; job <= jobs; job++)
    EXPECT_EQ(reported({"--job", std::to_string(job)}).at("last_words").at("text"), text_of(job));
  EXPECT_THAT(listed(), SizeIs(1));
}

}  // namespace
}  // namespace tracegpu::test
