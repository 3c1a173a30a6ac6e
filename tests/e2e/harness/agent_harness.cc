#include "agent_harness.h"

#include <algorithm>
#include <csignal>
#include <filesystem>

#include "base/text.h"

namespace tracegpu::test {
namespace {

Words agent_command(const Words& flags, const std::string& name, const Words& wrapper) {
  write_text(name + ".err", "");
  // This machine may have settings of its own.
  const Words no_file = std::ranges::count(flags, "--config") > 0 ? Words{} : Words{"--config", "/dev/null"};
  return Words{"sh", "-c", R"(exec "$@" >"$0.log" 2>"$0.err")", name} + wrapper +
         Words{trace_gpu, "agent", "--store", name, "--listen", "127.0.0.1:0"} + flags + no_file;
}

Json json_of(const Words& command) {
  const Outcome outcome = run(command);
  if (outcome.status != 0) throw std::runtime_error(outcome.err);
  return Json::parse(outcome.out);
}

}  // namespace

Agent::Agent(const Words& flags, std::string name, const Words& wrapper)
    : name_(std::move(name)), process_(agent_command(flags, name_, wrapper)) {
  // Another thread may write a warning after this line.
  wait_until("the agent is watching",
             [&] { return errors().find("/metrics\n") != std::string::npos || !process_.running(); });
  const std::string said = errors();
  const std::size_t start = said.find("http://");
  if (start == std::string::npos) throw std::runtime_error("the agent did not start: " + said);
  address_ = said.substr(start + 7, said.find("/metrics\n") - start - 7);
}

std::string Agent::errors() const { return read_file(name_ + ".err").value_or(""); }

std::vector<Json> Agent::incidents(std::size_t count) const {
  std::string log;
  wait_until(std::to_string(count) + " incidents are logged", [&] {
    log = read_file(name_ + ".log").value_or("");
    log.erase(log.rfind('\n') + 1);
    return split(log, '\n').size() >= count;
  });
  std::vector<Json> lines;
  for (const std::string_view line : split(log, '\n')) lines.push_back(Json::parse(line));
  return lines;
}

std::vector<Json> Agent::stop() {
  process_.signal(SIGTERM);
  EXPECT_EQ(process_.finish().status, 0) << errors();
  return incidents(0);
}

std::string Agent::get(const std::string& path) const {
  return run({"curl", "--silent", "--noproxy", "*", "http://" + address_ + path}).out;
}

double Agent::metric(const std::string& series) const {
  const std::string text = get("/metrics");
  const std::size_t start = text.find("\n" + series + " ");
  return start == std::string::npos ? -1 : std::stod(text.substr(start + series.size() + 2));
}

void Agent::wait_for_metric(const std::string& series, double least) const {
  wait_until(series + " has grown", [&] { return metric(series) >= least; });
}

std::string public_copy(const std::string& path) {
  const auto copy = std::filesystem::current_path() / base_name(path);
  std::filesystem::copy_file(path, copy, std::filesystem::copy_options::skip_existing);
  return copy;
}

Words as_user(int uid, const Words& command) {
  const std::string id = std::to_string(uid);
  return Words{"setpriv", "--reuid", id, "--regid", id, "--clear-groups"} + command;
}

Json listed(const Words& flags) {
  return json_of(Words{trace_gpu, "list", "--store", "store", "--json"} + flags).at("groups");
}

Json reported(const Words& flags) {
  const Json incidents = json_of(Words{trace_gpu, "report", "--store", "store", "--json"} + flags).at("incidents");
  if (incidents.size() != 1) throw std::runtime_error("expected one incident: " + incidents.dump());
  return incidents.at(0);
}

}  // namespace tracegpu::test
