// tests/timeline checks what Perfetto and a browser make of a chart. These run the same code under the sanitizers.
#include "render/chart/chart.h"

#include <random>

#include "diagnose/diagnose.h"
#include "incidents/pruning.h"
#include "recording/reader.h"
#include "render/html/report.h"
#include "render/perfetto/canvas.h"
#include "render/text/report.h"
#include "scenario.h"

namespace tracegpu::test {
namespace {

std::string report_of(const Timeline& timeline) {
  Page page({});
  for (const Incident& incident : diagnose(timeline)) write_incident(page, {timeline, incident});
  return page.text();
}

void pass_descriptor(Scenario& job, int from, int to, std::uint64_t id, Drop drop = Drop::none) {
  const TransferEnd end{.id = TransferId{id}, .files = {{.kind = "memfd"}}};
  job.add(from, from, DescriptorsSent{end});
  job.add(to, to, DescriptorsReceived{end, drop});
}

// More of each than pruning keeps for being recent.
void churn(Scenario& job, int process, int first_id) {
  for (int id = first_id; id < first_id + 300; id++) {
    job.fork(1, id);
    job.end(id, 0);
    job.start_thread(process, id + 1000);
    job.add(process, id + 1000, ThreadExited{});
  }
}

TEST(Pruning, KeepsAllThatAnEarlierFailureIsExplainedBy) {
  Scenario job;
  for (const int pid : {2, 3, 4}) job.fork(1, pid);
  pass_descriptor(job, 1, 2, 1, Drop::limit);
  job.segfault(2);
  job.fork(1, 5);
  job.kill(5, 3);
  job.end(5, 0);
  churn(job, 1, 100);
  for (std::uint64_t id = 2; id < 4200; id++) pass_descriptor(job, 1, 4, id);

  Timeline pruned = job.timeline();
  prune(pruned);
  EXPECT_EQ(pruned.process(Pid{100}, job.now()), nullptr);
  EXPECT_EQ(pruned.transfer(TransferId{100}), nullptr);
  EXPECT_THAT(report_of(pruned), HasSubstr("Process 1 sent 1 descriptor"));
  EXPECT_EQ(report_of(pruned), report_of(job.timeline()));
}

TEST(Pruning, MakesNoFindingSurer) {
  Scenario job;
  const Origin descriptor{.thread_pointer = Address{0x7f0000}};
  job.start_thread(1, 10, descriptor);
  job.fork(1, 2);
  job.start_thread(2, 20, descriptor);
  job.add(2, 20, ThreadExited{});
  churn(job, 2, 100);
  job.segfault(2, 0x7f0010);

  Timeline pruned = job.timeline();
  prune(pruned);
  EXPECT_EQ(pruned.process(Pid{2}, job.now())->thread(Tid{1100}, job.now()), nullptr);
  EXPECT_THAT(report_of(pruned), HasSubstr("Cause (possible): it used a thread that exists only in its parent"));
}

TEST(Chart, TakesEventsDroppedOrOutOfOrderWhileItsTimelineIsPruned) {
  RecordingReader reader(SOURCE_DIR "/tests/recordings/format-1.tgpu");
  std::vector<Event> recorded;
  while (auto event = reader.next()) {
    const bool plentiful =
        std::holds_alternative<Mapping>(event->what) || std::holds_alternative<SignalTaken>(event->what);
    if (!plentiful) recorded.push_back(std::move(*event));
  }
  for (unsigned seed = 0; seed < 12; seed++) {
    std::vector<Event> events = recorded;
    std::shuffle(events.begin() + seed * 20, events.end(), std::mt19937(seed));
    events.resize(events.size() - seed);

    std::string trace;
    PerfettoCanvas perfetto([&](std::string_view bytes) { trace += bytes; });
    const auto draw = [&](Chart& chart, Timeline& timeline) {
      for (std::size_t i = 0; i < events.size(); i++) {
        chart.add(events[i]);
        if (i % 100 != 99) continue;
        for (const Event& event : timeline.checkpoint(1)) chart.add(event);
        chart.add({.what = TraceEnded{}});
        ASSERT_TRUE(chart.let_go_of_ended());
        prune(timeline);
      }
    };
    Timeline of_page(reader.header());
    HtmlReport html;
    draw(html.add_recording(of_page, false).chart, of_page);
    EXPECT_THAT(html.page({{&of_page, diagnose(of_page)}}, {}, false), HasSubstr("cuStreamCreate")) << seed;

    Timeline of_export(reader.header());
    Chart chart(perfetto, of_export, {});
    draw(chart, of_export);
    chart.finish(diagnose(of_export), "");
    perfetto.flush();
    EXPECT_THAT(trace, HasSubstr("cuStreamCreate")) << seed;
  }
}

}  // namespace
}  // namespace tracegpu::test
