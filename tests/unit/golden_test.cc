// tests/golden/check pins what users see of each recording. These tests say that the recordings leave nothing out.
#include <filesystem>
#include <set>

#include "diagnose/diagnose.h"
#include "diagnose/rule_list.h"
#include "recording/reader.h"
#include "scenario.h"

namespace tracegpu::test {
namespace {

template <IncidentKind... Kinds>
bool concludes(Verdict (*rule)(const Case&), const Case& it) {
  return (it.incident.is<Kinds>() || ...) && rule(it).has_value();
}

TEST(GoldenRecordings, EveryRuleAndEveryKindHasOne) {
#define TRACE_GPU_RULE_NAME(name, ...) #name,
  std::set<std::string> unpinned{TRACE_GPU_RULES(TRACE_GPU_RULE_NAME)};
  std::set<std::size_t> kinds;
  for (const auto& file : std::filesystem::directory_iterator(SOURCE_DIR "/tests/golden/recordings")) {
    RecordingReader reader(file.path());
    std::deque<Timeline> hosts;
    std::vector<Analysis> analyses;
    do {
      const Timeline& timeline = hosts.emplace_back(read_recording(reader).timeline);
      analyses.push_back({&timeline, find_incidents(timeline)});
    } while (reader.next_recording());
    join_hosts(analyses, default_clock_error);
    for (const Analysis& analysis : analyses) {
      for (const Incident& incident : analysis.incidents) {
        kinds.insert(incident.what.index());
        const Case it(*analysis.timeline, incident);
#define TRACE_GPU_STRIKE_OUT(name, blame, ...) \
  if (concludes<__VA_ARGS__>(rules::name, it)) unpinned.erase(#name);
        TRACE_GPU_RULES(TRACE_GPU_STRIKE_OUT)
      }
    }
  }
  EXPECT_THAT(unpinned, IsEmpty());
  EXPECT_EQ(kinds.size(), std::variant_size_v<Incident::What>);
}

}  // namespace
}  // namespace tracegpu::test
