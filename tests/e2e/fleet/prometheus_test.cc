// A real Prometheus scrapes two agents, and answers every query of the Grafana dashboard.
#include <filesystem>
#include <map>
#include <regex>

#include "agent_harness.h"

namespace tracegpu::test {
namespace {

using Prometheus = CudaTest;
using Answer = std::map<std::string, double>;  // by the values of the labels, joined

const std::string tools = CACHE_DIR "/prometheus/usr/bin/";

std::string replaced(const std::string& text, const std::string& pattern, const std::string& with) {
  return std::regex_replace(text, std::regex(pattern), with);
}

class Server {
 public:
  // `targets` are by instance. The rules are the shipped ones, with a second for their minute.
  explicit Server(const std::map<std::string, std::string>& targets) {
    write_text("rules.yaml",
               replaced(read_file(SOURCE_DIR "/dashboards/prometheus-rules.yaml").value_or(""), " 1m\\b", " 1s"));
    std::string config =
        "rule_files: [rules.yaml]\nscrape_configs:\n- job_name: trace-gpu\n  scrape_interval: 500ms\n  "
        "static_configs:\n";
    for (const auto& [instance, address] : targets)
      config += "  - {targets: ['" + address + "'], labels: {instance: " + instance + "}}\n";
    write_text("prometheus.yml", config);
    process_.emplace(shell("exec " + tools +
                           "prometheus --config.file prometheus.yml --storage.tsdb.path data "
                           "--web.listen-address 127.0.0.1:0 2>prometheus.log"));
    wait_until("Prometheus is listening", [&] {
      const std::string log = read_file("prometheus.log").value_or("");
      std::smatch found;
      if (std::regex_search(log, found, std::regex("Listening on\" address=(\\S+)\\s"))) address_ = found[1];
      return !address_.empty();
    });
  }

  Answer query(const std::string& expression) const {
    const Json reply = Json::parse(run({"curl", "--silent", "--noproxy", "*", "--data-urlencode", "query=" + expression,
                                        "http://" + address_ + "/api/v1/query"})
                                       .out,
                                   nullptr, false);
    Answer answer;
    if (reply.is_discarded()) return answer;  // it is still starting
    if (reply.at("status") != "success") throw std::runtime_error(expression + ": " + reply.dump());
    for (const Json& series : reply.at("data").at("result")) {
      std::string key;
      for (const auto& [name, value] : series.at("metric").items()) {
        if (name != "__name__" && name != "job") key += (key.empty() ? "" : " ") + value.get<std::string>();
      }
      answer[key] = std::stod(series.at("value").at(1).get<std::string>());
    }
    return answer;
  }

 private:
  std::optional<Subprocess> process_;
  std::string address_;
};

TEST_F(Prometheus, EveryDashboardQueryReturnsWhatTwoAgentsSaw) {
  using testing::AllOf, testing::Gt, testing::Key, testing::Lt, testing::Pair, testing::SizeIs;
  const Cgroup cgroup;
  std::filesystem::create_directory(cgroup.path() + "/other");
  // Xids come from the kernel log, which a test may not write to here. This agent reads a file in its place.
  write_text("kernel-log-double", "");
  const Agent a({"--cgroup", cgroup.path() + "/inner"}, "a",
                {"unshare", "--mount", "sh", "-c", R"(mount --bind kernel-log-double /dev/kmsg && exec "$@")", "sh"});
  const Agent b({"--cgroup", cgroup.path() + "/other"}, "b");
  const Server server({{"a", a.address()}, {"b", b.address()}, {"gone", "127.0.0.1:0"}});
  wait_until("both have been scraped", [&] { return server.query("up offset 2s == 1").size() == 2; });

  write_text("kernel-log-double", "3,1,1,-;NVRM: Xid (PCI:0000:3b:00): 79, GPU has fallen off the bus.\n");
  run(cgroup.entering({program("crash_loop"), "12"}, "inner"));
  Subprocess failing(cgroup.entering(
      Words{"env", "CUDA_INJECTION64_PATH=" + injected_library} + scenario("paused_sticky_error"), "other"));
  failing.wait_for("set up");
  // Once this is out, the agent has seen all that the other job has mapped.
  const Subprocess dropping(cgroup.entering({program("drops_at_limit")}, "other"));
  b.incidents(1);
  failing.type("x");
  b.incidents(2);
  wait_until("the rules have run", [&] {
    return server.query("sum by (instance) (sum_over_time(instance:tracegpu_incidents:new[1d] offset 2s))") ==
           Answer{{"a", 12}, {"b", 2}};
  });
  // Both of b's are the job's own fault, and say nothing of the node.
  EXPECT_EQ(server.query("instance:tracegpu_incidents:day"), (Answer{{"a", 12}}));
  write_text("metrics", b.get("/metrics"));
  const Outcome lint = run(shell(tools + "promtool check metrics <metrics"));
  EXPECT_EQ(lint.status, 0) << lint.err;

  const auto only = [](const std::string& key, double value) { return ElementsAre(Pair(key, value)); };
  const auto on_both = [](auto value) { return ElementsAre(Pair("a", value), Pair("b", value)); };
  std::map<std::string, testing::Matcher<Answer>> expected{
      {"Incidents", only("", 14)},
      {"Xids", only("", 1)},
      {"Agents recording", only("", 2)},
      {"Agents down", only("", 1)},
      {"Incidents by cause", AllOf(SizeIs(3), Contains(Pair("null-pointer", 12)), Contains(Pair("fds-dropped", 1)))},
      {"Incidents by node and cause", AllOf(SizeIs(3), Contains(Pair("null-pointer a crash SIGSEGV", 12)))},
      {"Nodes that fail more than their peers", only("a", 12)},
      {"Xids by node", only("a 79", 1)},
      {"CUDA errors by node", Contains(Pair("CUDA_ERROR_ILLEGAL_ADDRESS b", Gt(0)))},
      {"Dropped descriptors",
       AllOf(Contains(Pair("limit", testing::DoubleNear(7, 2))), Contains(Pair("no-buffer", 0)))},
      {"Descriptor transfers", ElementsAre(Pair("received", Gt(0)), Pair("sent", Gt(0)))},
      {"Agent CPU", on_both(Gt(0))},
      {"Agent memory", on_both(Gt(1 << 20))},
      {"Store in use", on_both(AllOf(Gt(0), Lt(0.01)))},
      {"Lost events", AllOf(Contains(Key("event-ring")), Contains(Pair("incident-queue", 0)))},
      {"Failed writes to the store", only("", 0)},
      {"Hooks in use", Contains(Pair("tp_btf/sched_process_fork", 2))},
  };
  const Json dashboard = Json::parse(read_file(SOURCE_DIR "/dashboards/grafana.json").value_or(""));
  EXPECT_THAT(dashboard.at("panels"), SizeIs(expected.size()));
  for (const Json& panel : dashboard.at("panels")) {
    ASSERT_THAT(panel.at("targets"), SizeIs(1));
    const std::string expression =
        replaced(replaced(panel.at("targets").at(0).at("expr"), "\\$node", ".*"), "\\$__\\w+", "10m");
    EXPECT_THAT(server.query(expression), expected.at(panel.at("title"))) << panel.at("title") << ": " << expression;
  }
}

}  // namespace
}  // namespace tracegpu::test
