// Each folder of tests/workloads is a failure in real software, and its expect.json lists what must be said of it:
//   env          variables for the job, which make it a variant
//   kind         that of its first incident
//   finding      a pattern for the start of the best finding's "ID CONFIDENCE"
//   says         patterns that the best finding's own words must match, in any letter case
//   also, never  ids that must, and must not, be among its findings
//   report_says  phrases of the text report
//   report_omits phrases that are not in it
//   race         true if the job can win its race and not fail
#include <filesystem>
#include <regex>

#include "harness.h"

namespace tracegpu::test {
namespace {

struct WorkloadCase {
  std::string name;
  std::string folder;
  Json expected;
};

// Shown in place of the struct's bytes.
void PrintTo(const WorkloadCase& each, std::ostream* out) { *out << each.name; }  // NOLINT: GoogleTest's name

std::vector<WorkloadCase> all_cases() {
  std::vector<WorkloadCase> cases;
  for (const auto& folder : std::filesystem::directory_iterator(SOURCE_DIR "/tests/workloads")) {
    for (const Json& expected : Json::parse(read_file(folder.path() / "expect.json").value())) {
      std::string name = folder.path().filename();
      const Json variables = expected.value("env", Json::object());
      for (const auto& [variable, value] : variables.items()) name += "_" + variable + "_" + value.get<std::string>();
      std::ranges::replace(name, '-', '_');
      cases.push_back({name, folder.path(), expected});
    }
  }
  std::ranges::sort(cases, {}, &WorkloadCase::name);
  return cases;
}

class RealFailure : public EndToEnd, public testing::WithParamInterface<WorkloadCase> {};

TEST_P(RealFailure, IsExplained) {
  const Json& expected = GetParam().expected;
  Words command{"env"};
  const Json variables = expected.value("env", Json::object());
  for (const auto& [variable, value] : variables.items()) command.push_back(variable + "=" + value.get<std::string>());
  command.push_back(GetParam().folder + "/run.sh");
  const Traced traced = expected.value("race", false) ? trace_race(command) : trace(command);
  if (traced.status == 77) GTEST_SKIP() << "this machine cannot have that failure: " << traced.err;

  SCOPED_TRACE(traced.err);
  EXPECT_EQ(traced.incident().at("kind"), expected.at("kind"));
  EXPECT_THAT(traced.incident().at("blame").get<std::string>(),
              testing::MatchesRegex(expected.at("blame").get<std::string>()));
  const Json& findings = traced.incident().at("findings");
  ASSERT_THAT(findings, Not(IsEmpty()));
  const Json& best = findings[0];
  const std::string verdict = best.at("id").get<std::string>() + " " + best.at("confidence").get<std::string>();
  EXPECT_TRUE(std::regex_search(verdict, std::regex("^(" + expected.at("finding").get<std::string>() + ")")))
      << verdict;
  for (const std::string& pattern : expected.value("says", Words{}))
    EXPECT_TRUE(std::regex_search(best.dump(), std::regex(pattern, std::regex::icase))) << pattern;
  for (const std::string& id : expected.value("also", Words{})) EXPECT_THAT(values_of(findings, "id"), Contains(id));
  for (const std::string& id : expected.value("never", Words{}))
    EXPECT_THAT(values_of(findings, "id"), Not(Contains(id)));
  // Only a report on the whole recording can begin with the order in which the ranks failed.
  const std::string text = traced.err + run({trace_gpu, "report", "trace.tgpu"}).out;
  for (const std::string& phrase : expected.value("report_says", Words{})) EXPECT_THAT(text, says(phrase));
  for (const std::string& phrase : expected.value("report_omits", Words{})) EXPECT_THAT(traced.err, Not(says(phrase)));
}

INSTANTIATE_TEST_SUITE_P(Cases, RealFailure, testing::ValuesIn(all_cases()),
                         [](const auto& each) { return each.param.name; });

}  // namespace
}  // namespace tracegpu::test
