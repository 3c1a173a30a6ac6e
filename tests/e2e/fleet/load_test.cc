// What holds when a job, or its neighbour, floods trace-gpu with events or with failures.
#include <csignal>
#include <filesystem>

#include "agent_harness.h"
#include "base/text.h"

namespace tracegpu::test {
namespace {

class Load : public EndToEnd {
 protected:
  Words watching() const { return {"--cgroup", cgroup_.path()}; }
  Words inside(const Words& command) const { return cgroup_.entering(command); }

  // The kernel's rings hold what happens meanwhile, or overflow.
  static void while_stopped(const Subprocess& collector, const std::function<void()>& act) {
    collector.signal(SIGSTOP);
    wait_until("it has stopped", [&] {
      return read_file("/proc/" + std::to_string(collector.pid()) + "/stat").value_or("").find(") T") !=
             std::string::npos;
    });
    act();
    collector.signal(SIGCONT);
  }

  static std::size_t place_of(const std::vector<Json>& lines, const std::string& comm) {
    const Words names = values_of(lines, "comm");
    return std::ranges::find(names, comm) - names.begin();
  }

 private:
  Cgroup cgroup_;
};

TEST_F(Load, OneUsersThousandCrashesNeitherHoldUpAnothersNorGrowEachOthersRecordings) {
  Agent agent(watching());
  while_stopped(agent.process(), [&] {
    run(inside({program("crashes_in_many_ways"), "1000"}));
    run(inside(as_user(65534, {public_copy(program("null_write"))})));
  });
  const auto lines = agent.incidents(300);
  EXPECT_LT(place_of(lines, "null_write"), 100U);
  EXPECT_LT(std::filesystem::file_size(lines[299].at("file")), 16U << 10);
  EXPECT_TRUE(
      has_frames(reported({lines[299].at("pid").dump(), "--wait", "0"}).at("threads").at(0), {"step_", "main"}));

  // Whatever it has no time to examine before it stops is counted, in the log or for the next agent.
  const std::size_t logged = agent.stop().size();
  const Agent next(watching());
  EXPECT_EQ(logged + next.metric(R"(tracegpu_lost_events_total{source="unexamined"})"), 1001);
}

TEST_F(Load, BacklogShowsAndAKillInOneIsALossAfterwards) {
  // The unwinder waits on a debug file that is a FIFO, for 5 s each time.
  run(shell("objcopy --only-keep-debug " + program("crashes_in_many_ways") + " job.debug && objcopy --strip-all " +
            "--add-gnu-debuglink=job.debug " + program("crashes_in_many_ways") +
            " job && rm job.debug && mkfifo job.debug"));
  {
    Agent agent(watching());
    run(inside({folder() + "/job", "1000"}));
    wait_until("the backlog shows", [&] { return agent.get("/healthz").starts_with("ok\nbacklog: "); });
    EXPECT_GT(agent.metric("tracegpu_backlog_incidents"), 0);
    EXPECT_GE(agent.metric("tracegpu_backlog_age_seconds"), 1);
    agent.process().signal(SIGKILL);
    agent.process().finish();
  }
  Agent next(watching());
  EXPECT_GT(next.metric(R"(tracegpu_lost_events_total{source="unexamined"})"), 0);
  next.stop();
  EXPECT_THAT(next.errors(), HasSubstr("not examined"));
  EXPECT_EQ(Agent(watching()).metric(R"(tracegpu_lost_events_total{source="unexamined"})"), 0);
}

TEST_F(Load, RoutineFreesDoNotEraseADlcloseAndWhatTheyDoEraseIsSaid) {
  EXPECT_EQ(trace({program("unloads_then_frees")}).incident().at("findings").at(0).at("id"), "code-unloaded");
  const Traced forgetful = trace({program("unloads_then_frees"), "data"});
  EXPECT_THAT(forgetful.err, says("the trace no longer holds"));
  EXPECT_GT(forgetful.incident().at("fault").at("forgotten_before_s"), 0);
}

TEST_F(Load, UntracedNeighboursChurnCostsAJobNothingAndItsOwnIsCounted) {
  Subprocess quiet({program("maps_and_unmaps"), "0", "wait"});
  quiet.wait_for("ready");
  const auto tracer = attach(quiet);
  while_stopped(*tracer, [] { run({program("maps_and_unmaps"), "100000"}); });
  tracer->signal(SIGINT);
  EXPECT_EQ(finish(*tracer).report.at("lost_events"), 0);

  Subprocess busy({program("maps_and_unmaps"), "100000", "wait"});
  busy.wait_for("ready");
  const auto second = attach(busy);
  while_stopped(*second, [&] {
    busy.type("x");
    busy.finish();
  });
  EXPECT_GT(finish(*second).report.at("recordings").at(0).at("losses").at("mapping-ring"), 0);
}

TEST_F(Load, OneJobsLossesAreNotInAnothersReport) {
  Subprocess quiet(inside(as_user(1, {public_copy(program("flood")), "3"})));
  quiet.wait_for("ready");
  Agent agent(watching());
  while_stopped(agent.process(),
                [&] { run(inside(shell(program("maps_and_unmaps") + " 200000; " + program("null_write")))); });
  agent.incidents(1);
  quiet.type("x");
  agent.incidents(2);
  const auto lost_by = [](const std::string& name) {
    return Json::parse(run({trace_gpu, "report", "--store", "store", "--json", "--name", name}).out).at("lost_events");
  };
  EXPECT_GT(lost_by("null_write"), 0);
  EXPECT_EQ(lost_by("flood"), 0);
}

TEST_F(Load, RecordingHasEveryEventOrSaysHowManyItLacks) {
  const Traced traced = trace({program("maps_and_unmaps"), "50000"}, {"--window", "1M"});
  const std::size_t saved = std::stoul(run(shell(R"(zstdcat trace.tgpu | grep -c '"event":"unmap"')")).out);
  EXPECT_GE(saved + traced.report.at("lost_events").get<std::size_t>(), 50000U);
  if (traced.report.at("recordings").at(0).at("losses").contains("not-saved")) {
    EXPECT_THAT(traced.err, says("The recording leaves out"));
  }
}

TEST_F(Load, UnwinderHoldsNothingOfAJobThatItWasNotGiven) {
  run(shell("objcopy --only-keep-debug " + program("null_write") + " job.debug && objcopy --strip-all " +
            "--add-gnu-debuglink=job.debug " + program("null_write") + " job && rm job.debug && mkfifo job.debug"));
  Subprocess other(inside(as_user(1, {public_copy(program("flood")), "another-users-word", "3"})));
  other.wait_for("ready");
  Agent agent(watching());
  run(inside({folder() + "/job"}));
  const auto holds_word = [](const std::string& pid) {
    const std::string script = R"(
import sys
with open(f"/proc/{sys.argv[1]}/mem", "rb", 0) as memory:
    for line in open(f"/proc/{sys.argv[1]}/maps"):
        start, end = (int(word, 16) for word in line.split()[0].split("-"))
        if " rw-p " in line and end - start < 1 << 28:
            memory.seek(start)
            print(b"another-users-word" in memory.read(end - start)))";
    const Outcome outcome = run({"python3", "-c", script, pid});
    EXPECT_EQ(outcome.err, "");
    return outcome.out.find("True") != std::string::npos;
  };
  const std::string own = std::to_string(agent.process().pid());
  std::string unwinder;
  wait_until("the unwinder waits", [&] {
    unwinder = run({"pgrep", "-P", own, "-U", "65534", "-f", "internal-unwinder"}).out;
    return !unwinder.empty();
  });
  unwinder.pop_back();
  EXPECT_FALSE(holds_word(unwinder));
  EXPECT_TRUE(holds_word(own));
  kill(std::stoi(unwinder), SIGKILL);
}

}  // namespace
}  // namespace tracegpu::test
