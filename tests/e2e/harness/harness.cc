#include "harness.h"

#include <sys/stat.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <iostream>
#include <sstream>

namespace tracegpu::test {

namespace fs = std::filesystem;

namespace {

bool remove_cgroups(const fs::path& path) {
  std::error_code ignored;
  for (const auto& entry : fs::directory_iterator(path, ignored)) {
    if (entry.is_directory(ignored)) remove_cgroups(entry.path());
  }
  return rmdir(path.c_str()) == 0;
}

}  // namespace

std::string program(const std::string& name) { return BUILD_DIR "/tests/programs/" + name; }

std::string from_conda(const std::string& path, const std::string& installer) {
  if (fs::exists(path)) return path;
  const std::string why = path + " is missing: " + installer + " needs micromamba, mamba or conda";
  [&] { GTEST_SKIP() << why; }();
  // GoogleTest takes this exception for a result that has already been reported, and only leaves the test.
  throw testing::AssertionException({testing::TestPartResult::kSkip, __FILE__, __LINE__, why.c_str()});
}

Words shell(const std::string& script) { return {"sh", "-c", script}; }

testing::Matcher<const std::string&> says(const std::string& phrase) {
  const auto on_one_line = [](const std::string& text) {
    std::istringstream words(text);
    std::string line;
    for (std::string word; words >> word;) line += (line.empty() ? "" : " ") + word;
    return line;
  };
  return testing::ResultOf(on_one_line, HasSubstr(on_one_line(phrase)));
}

void write_text(const std::string& path, const std::string& text) { std::ofstream(path) << text; }

const Json& Traced::incident() const {
  if (report.at("incidents").size() != 1) {
    throw std::runtime_error("expected one incident, not " + std::to_string(report.at("incidents").size()) + ":\n" +
                             out + err);
  }
  return report.at("incidents").at(0);
}

const Json& Traced::crashed_thread() const {
  const Json& first = incident().at("threads").at(0);
  if (first.at("crashed") != true) throw std::runtime_error("no thread crashed:\n" + out + err);
  return first;
}

Words values_of(const Json& objects, const std::string& key) {
  Words values;
  for (const Json& object : objects) {
    const Json& value = object.at(key);
    values.push_back(value.is_string() ? value.get<std::string>() : value.is_null() ? "" : value.dump());
  }
  return values;
}

Words functions(const Json& holder) { return values_of(holder.at("frames"), "function"); }

testing::AssertionResult has_frames(const Json& holder, const Words& expected) {
  auto next = expected.begin();
  for (const std::string& name : functions(holder)) {
    if (next != expected.end() && name.find(*next) != std::string::npos) ++next;
  }
  if (next == expected.end()) return testing::AssertionSuccess();
  return testing::AssertionFailure() << *next << " is missing from " << testing::PrintToString(functions(holder))
                                     << ", cut: " << holder.value("stack_cut", Json());
}

const Json& thread_in(const Json& holder, const std::string& function) {
  for (const Json& thread : holder.at("threads")) {
    if (has_frames(thread, {function})) return thread;
  }
  throw std::runtime_error("no thread is in " + function + ": " + holder.at("threads").dump());
}

void EndToEnd::SetUp() {
  ASSERT_EQ(geteuid(), 0U) << "these tests load BPF programs: run them as root";
  for (const char* variable : {"SUDO_UID", "SUDO_GID"}) unsetenv(variable);
  folder_ = "/tmp/trace-gpu-test-XXXXXX";
  ASSERT_NE(mkdtemp(folder_.data()), nullptr);
  chmod(folder_.c_str(), 0777);
  fs::current_path(folder_);
}

void EndToEnd::TearDown() {
  if (const char* kept = getenv("TRACE_GPU_KEEP")) {
    const testing::TestInfo& test = *testing::UnitTest::GetInstance()->current_test_info();
    const std::string script = R"(mkdir -p "$0" && find . -maxdepth 1 -type f -name "*.tgpu" -exec cp -t "$0" {} +)";
    run({"sh", "-c", script, fs::path(kept) / test.test_suite_name() / test.name()});
  }
  fs::current_path("/");
  fs::remove_all(folder_);
}

std::unique_ptr<Subprocess> EndToEnd::launch(const Words& command, const Words& flags) {
  return std::make_unique<Subprocess>(Words{trace_gpu, "-o", "trace.tgpu"} + flags + Words{"--"} + command);
}

Traced EndToEnd::trace(const Words& command, const Words& flags) { return finish(*launch(command, flags)); }

Traced EndToEnd::trace_python(const Words& command, const Words& flags) {
  const auto tracer = launch(command, flags + Words{"-v"});
  tracer->wait_for("/_ctypes.");
  tracer->type("\n");
  return finish(*tracer);
}

Traced EndToEnd::trace_race(const Words& command, const Words& flags) {
  constexpr int most_runs = 5;
  for (int runs = 1;; runs++) {
    Traced traced = trace(command, flags);
    // A job can outlive a worker that crashed. If the report has missed that crash, the test must fail.
    const bool failed = traced.status != 0 || traced.err.find("Fatal Python error") != std::string::npos ||
                        !traced.report.at("incidents").empty();
    if (failed || runs == most_runs) return traced;
    std::cout << "The job won its race and did not fail, so it runs again.\n";
  }
}

std::unique_ptr<Subprocess> EndToEnd::attach(const Words& flags) {
  auto tracer = std::make_unique<Subprocess>(Words{trace_gpu, "-o", "trace.tgpu"} + flags);
  tracer->wait_for("trace-gpu: tracing ");
  return tracer;
}

std::unique_ptr<Subprocess> EndToEnd::attach(const Subprocess& job, const Words& flags) {
  return attach(Words{"-p", std::to_string(job.pid())} + flags);
}

Traced EndToEnd::finish(Subprocess& tracer) {
  Traced traced{tracer.finish(), {}};
  const Outcome report = run({trace_gpu, "report", "trace.tgpu", "--json"});
  if (report.status != 0 || !report.err.empty()) throw std::runtime_error(report.err + traced.err);
  traced.report = Json::parse(report.out);
  return traced;
}

Cgroup::Cgroup(const std::string& controller) {
  const auto line_of = [](const std::string& script) {
    const std::string out = run(shell(script)).out;
    return out.substr(0, out.find('\n'));
  };
  const std::string version_1 =
      controller.empty() ? "" : line_of("findmnt -n -t cgroup -O " + controller + " -o TARGET");
  const std::string root = version_1.empty() ? line_of("findmnt -n -t cgroup2 -o TARGET") : version_1;
  std::string parent =
      root + line_of("sed -n 's/^[0-9]*:" + (version_1.empty() ? "" : controller) + "://p' /proc/self/cgroup");
  // In version 2, a cgroup that has processes of its own cannot give a controller to its children.
  if (!controller.empty() && version_1.empty()) {
    parent = root;
    write_text(root + "/cgroup.subtree_control", "+" + controller);
  }
  path_ = parent + "/trace-gpu-test-" + std::to_string(getpid());
  fs::create_directories(path_ + "/inner");
}

Cgroup::~Cgroup() {
  // The kernel lets go of a cgroup a moment after its last process has been reaped.
  for (int tries = 0; tries < 200 && fs::exists(path_); tries++) {
    if (!remove_cgroups(path_)) usleep(10000);
  }
}

void Cgroup::limit_memory(const std::string& bytes) const {
  const bool version_2 = fs::exists(path_ + "/memory.max");
  write_text(path_ + (version_2 ? "/memory.max" : "/memory.limit_in_bytes"), bytes);
  write_text(path_ + (version_2 ? "/memory.swap.max" : "/memory.swappiness"), "0");
}

Words Cgroup::entering(const Words& command, const std::string& below) const {
  return Words{"sh", "-c", R"(echo $$ > "$0/cgroup.procs" && exec "$@")", path_ + "/" + below} + command;
}

}  // namespace tracegpu::test
