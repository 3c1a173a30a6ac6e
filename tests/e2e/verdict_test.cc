// The verdict as a script gets it: through --on-incident, a JSON file or an exit status.
#include <csignal>
#include <filesystem>

#include "agent_harness.h"
#include "base/text.h"
#include "hang_harness.h"

namespace tracegpu::test {
namespace {

const std::string recipes = SOURCE_DIR "/packaging/recipes/";

class Verdicts : public HangTest {
 protected:
  static Words buggy_job() { return {system_python, "-c", "{}['lr']"}; }
  static std::string golden(const std::string& name) { return tests_dir + "/golden/recordings/" + name + ".tgpu"; }
};

TEST_F(Verdicts, CommandGetsTheReportAndTheJobsTextIsNeverRun) {
  const std::string command =
      "cat >report.json; env | grep -E '^TRACE_GPU_(JOB|KIND|BLAME|ACTION|ROOT)' | sort >variables";
  const Outcome outcome =
      run(Words{trace_gpu, "--on-incident", command, "--", "env", "TORCHELASTIC_RUN_ID=$(touch hacked)"} + buggy_job());
  EXPECT_EQ(outcome.status, 1);
  EXPECT_EQ(Json::parse(read_file("report.json").value()).at("incidents").at(0).at("exception").at("type"), "KeyError");
  EXPECT_EQ(read_file("variables"),
            "TRACE_GPU_ACTION=fix\nTRACE_GPU_BLAME=job\nTRACE_GPU_BLAMED_HOST=\nTRACE_GPU_JOB=$(touch "
            "hacked)\nTRACE_GPU_KIND=exception\nTRACE_GPU_ROOT=true\n");
  EXPECT_FALSE(std::filesystem::exists("hacked"));
}

TEST_F(Verdicts, CommandRunsAsTheCallerOfSudoAndNotForAHealthyJob) {
  const Words traced{"env", "SUDO_UID=65534", "SUDO_GID=65534", trace_gpu, "--on-incident", "id -u >>ran", "--"};
  run(traced + Words{"true"});
  run(traced + buggy_job());
  EXPECT_EQ(read_file("ran"), "65534\n");
}

TEST_F(Verdicts, CommandThatDoesNotEndIsKilledAndTheJobKeepsItsStatus) {
  const Outcome outcome =
      run(Words{trace_gpu, "--on-incident", "sleep 1000 | cat", "--on-incident-limit", "200ms", "--"} + buggy_job());
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.err, HasSubstr("the command was killed after"));
}

TEST_F(Verdicts, AgentRunsFourCommandsAtOnceAndGoesOnMeanwhile) {
  const Cgroup cgroup;
  Agent agent({"--cgroup", cgroup.path(), "--on-incident",
               "echo $TRACE_GPU_KIND >>began; until [ -e go ]; do sleep 0.05; done"});
  for (int i = 0; i < 6; i++) run(cgroup.entering({program("null_write")}));
  const Json line = agent.incidents(6).at(5);
  const auto began = [] { return std::ranges::count(read_file("began").value_or(""), '\n'); };
  wait_until("four commands run", [&] { return began() >= 4; });
  EXPECT_EQ(began(), 4);
  write_text("go", "");
  wait_until("the others have run", [&] { return began() == 6; });
  EXPECT_EQ(line.at("root"), true);
  EXPECT_THAT(agent.get("/metrics"), HasSubstr("blame=\"" + line.at("blame").get<std::string>() + "\",action="));
}

TEST_F(Verdicts, RecipePostsToAWebhook) {
  const Subprocess server({system_python, "-uc", R"(
import http.server
class Hook(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        print(self.rfile.read(int(self.headers["Content-Length"])).decode(), "posted")
        self.send_response(200)
        self.end_headers()
server = http.server.HTTPServer(("127.0.0.1", 0), Hook)
open("port", "w").write(str(server.server_port))
print("ready")
server.handle_request())"});
  server.wait_for("ready");
  const std::string url = "http://127.0.0.1:" + read_file("port").value();
  run(Words{"env", "no_proxy=*", trace_gpu, "--on-incident", recipes + "post-to-webhook " + url, "--"} + buggy_job());
  server.wait_for("it raised KeyError: 'lr'. Blame: job. Action: fix.");
}

TEST_F(Verdicts, RecipeEndsAHungJob) {
  const Traced traced = trace({system_python, tests_dir + "/hangs/waits.py", "rlock_order"},
                              {"--hang-after", "1s", "--on-incident", recipes + "end-hung-job"});
  EXPECT_EQ(traced.status, 128 + SIGKILL);
  EXPECT_EQ(traced.incident().at("findings").at(0).at("id"), "deadlock");
}

TEST_F(Verdicts, JsonOutputIsApartFromTheJobs) {
  const Outcome outcome = run(Words{trace_gpu, "--json-output", "report.json", "--"} + buggy_job());
  EXPECT_THAT(outcome.err, HasSubstr("Traceback"));
  EXPECT_EQ(Json::parse(read_file("report.json").value()).at("incidents").at(0).at("blame"), "job");
  EXPECT_EQ(run({trace_gpu, "--json-output", "no/such/folder", "--", "touch", "ran"}).status, 125);
  EXPECT_FALSE(std::filesystem::exists("ran"));
}

TEST_F(Verdicts, StatusSaysWhetherThereIsAnIncidentOnlyIfAsked) {
  EXPECT_EQ(run({trace_gpu, "report", golden("killed")}).status, 0);
  EXPECT_EQ(run({trace_gpu, "report", "--fail-on-incident", golden("killed")}).status, 3);
  EXPECT_EQ(run({trace_gpu, "report", "--fail-on-incident", golden("no-incident")}).status, 0);
  for (const auto& [name, status] : {std::pair("rlock_order", 3), std::pair("idle_server", 0)}) {
    const Subprocess job({system_python, tests_dir + "/hangs/waits.py", name});
    wait_until_stuck(job);
    EXPECT_EQ(run({trace_gpu, "snapshot", "-d", "400ms", "--fail-on-incident", "-p", std::to_string(job.pid())}).status,
              status);
  }
}

TEST_F(Verdicts, ListCountsOnlyTheSpanThatIsAskedFor) {
  const Cgroup cgroup;
  const Agent agent({"--cgroup", cgroup.path()});
  for (int i = 0; i < 3; i++) run(cgroup.entering({program("null_write")}));
  const auto next_second = static_cast<std::time_t>(agent.incidents(3).back().at("time").get<double>()) + 1;
  wait_until("a new second begins", [&] { return time(nullptr) >= next_second; });
  for (int i = 0; i < 2; i++) run(cgroup.entering({program("null_write")}));
  agent.incidents(5);
  const std::string since = run({"date", "-u", "-d", "@" + std::to_string(next_second), "+%F %T UTC"}).out;
  const Json group = listed({"--since", since.substr(0, since.size() - 1)}).at(0);
  EXPECT_EQ(group.at("count"), 2);
  EXPECT_EQ(group.at("count_may_be_higher"), false);
  EXPECT_EQ(listed().at(0).at("count"), 5);
}

TEST_F(Verdicts, OneRanksExceptionTakesTwentyLines) {
  const Outcome outcome =
      run({trace_gpu, "--", "env", "RANK=0", system_python, tests_dir + "/python/endings.py", "in_a_task"});
  const std::string report = outcome.err.substr(outcome.err.find("ShardError in python3"));
  EXPECT_LE(std::ranges::count(report, '\n'), 20) << report;
}

}  // namespace
}  // namespace tracegpu::test
