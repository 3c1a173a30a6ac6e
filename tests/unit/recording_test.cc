#include <sys/mman.h>
#include <unistd.h>

#include <random>

#include "base/error.h"
#include "diagnose/diagnose.h"
#include "recording/codec.h"
#include "recording/reader.h"
#include "recording/writer.h"
#include "render/json/report.h"
#include "render/text/report.h"
#include "scenario.h"

namespace tracegpu::test {
namespace {

const std::string sample = SOURCE_DIR "/tests/recordings/format-1";

std::string text_of(const Timeline& timeline, bool all = false) {
  Page page({.all = all});
  write_report(page, timeline, diagnose(timeline));
  return page.text();
}

std::string json_of(const Timeline& timeline) { return json_report({{&timeline, diagnose(timeline)}}); }

Recording read_bytes(const std::string& bytes) {
  const Fd file(memfd_create("recording", 0));
  write_all(file.get(), bytes);
  return read_recording("/proc/self/fd/" + std::to_string(file.get()));
}

std::string bytes_of(const std::vector<Event>& events) {
  std::string bytes;
  RecordingWriter writer({}, [&](std::string_view frame) {
    bytes += frame;
    return true;
  });
  for (const Event& event : events) {
    writer.add(event);
    writer.flush();
  }
  return bytes;
}

Scenario busy_job() {
  Scenario job;
  const StackRef stack =
      job.stack({{.address = Address{0x400}, .function = "grow", .module = "a.so", .file = "a.cc", .line = 3}});
  job.start_thread(1, 10, {.stack = stack, .join_word = Address{0xffff'ffff'ffff'fff0}});
  job.map(1, range(0x1000, 0x3000));
  job.fork(1, 2);
  job.fork(1, 3);
  job.add(2, 2, Unmapped{range(0x1000, 0x2000), Removal::munmap, stack});
  job.send(1, 2, SIGTERM);
  job.add(0, 0, Lost{"event-ring", 4});
  return job;
}

Scenario failed_job() {
  Scenario job = busy_job();
  job.segfault(2, 0x1800);
  job.kill(1, 3);
  job.add(0, 0, TraceEnded{"exit"});
  return job;
}

TEST(Recording, GivesTheSameReportAsTheEventsItHolds) {
  Scenario job = failed_job();
  const Recording recording = read_bytes(bytes_of(job.events()));
  EXPECT_EQ(recording.damage, "");
  EXPECT_EQ(json_of(recording.timeline), json_of(job.timeline()));
  EXPECT_THAT(text_of(recording.timeline), HasSubstr("from grow (a.cc:3)"));
}

TEST(Recording, CheckpointHoldsAllOfTheLivingState) {
  Scenario job = busy_job();
  std::vector<Event> events = job.timeline().checkpoint(9);
  events.push_back(job.events().at(1));  // the stack
  const auto known = std::ssize(job.events());
  job.segfault(2, 0x1800);
  events.insert(events.end(), job.events().begin() + known, job.events().end());
  EXPECT_THAT(text_of(read_bytes(bytes_of(events)).timeline, true), testing::StartsWith(text_of(job.timeline(), true)));
}

TEST(Recording, CutAnywhereIsReadUpToTheCutOrRefused) {
  const std::string bytes = bytes_of(failed_job().events());
  const std::size_t header = bytes_of({}).size();
  for (std::size_t size = 0; size < bytes.size(); size += 7) {
    if (size >= header) {
      EXPECT_THAT(read_bytes(bytes.substr(0, size)).damage, HasSubstr("cut short")) << size;
    } else if (size + 4 < header) {  // the checksum comes last
      EXPECT_THROW(read_bytes(bytes.substr(0, size)), Error) << size;
    }
  }
}

TEST(Recording, FilePastTheSizeLimitIsRefusedBeforeAnyEventIsRead) {
  const std::string bytes = bytes_of(failed_job().events());
  const auto open_with_limit = [&](std::uint64_t limit) {
    Fd file(memfd_create("recording", 0));
    write_all(file.get(), bytes);
    const RecordingReader reader(std::move(file), "big.tgpu", limit);
  };
  EXPECT_NO_THROW(open_with_limit(1 << 20));
  EXPECT_THAT([&] { open_with_limit(1024); },
              testing::ThrowsMessage<Error>(HasSubstr("cannot read big.tgpu: it unpacks to more than 1")));
}

TEST(Recording, EventsOfALaterReleaseAreCountedAndHideNoCrash) {
  std::string text = encode(Header{});
  text += R"({"event":"unmap","t":1,"pid":1,"how":"from-a-later-release"})"
          "\n";
  text += R"({"event":"from-a-later-release","t":1})"
          "\n";
  const Scenario job = failed_job();
  for (const Event& event : job.events()) text += encode(event);
  Fd file(memfd_create("recording", 0));
  write_all(file.get(), text);
  RecordingReader reader(std::move(file), "new.tgpu");
  const Recording recording = read_recording(reader);
  EXPECT_EQ(recording.damage, "");
  EXPECT_THAT(text_of(recording.timeline), HasSubstr("SIGSEGV in worker"));
  EXPECT_EQ(recording.timeline.losses().at("unknown-values"), 1U);
  EXPECT_THAT(reader.warnings("this report"), ElementsAre(HasSubstr("new.tgpu has 2 events that only a newer")));
}

TEST(Recording, MalformedLinesAreNamedAndUnknownEventsSkipped) {
  EXPECT_FALSE(decode_event(R"({"event":"from-a-later-release","t":1})"));
  for (const std::string& line :
       std::vector<std::string>{"[", "7", R"({"event":"map","t":1,"range":3})",
                                R"({"event":"fault","t":1,"address":"12"})", std::string(100000, '[')}) {
    EXPECT_THROW(decode_event(line), MalformedLine);
  }
}

TEST(Recording, EventsDroppedOrOutOfOrderStillGiveAReport) {
  for (unsigned seed = 0; seed < 200; seed++) {
    std::mt19937 random(seed);
    std::vector<Event> events = failed_job().events();
    std::ranges::shuffle(events, random);
    events.resize(events.size() - seed % 5);
    Timeline timeline;
    for (const Event& event : events) timeline.apply(event);
    EXPECT_THAT(json_of(timeline), HasSubstr("\"incidents\""));
    EXPECT_NE(text_of(timeline), "");
  }
}

// The sample is a real trace, and is never made again: it stands for the files that users hold.
TEST(Recording, Format1OpensWhole) {
  const Recording recording = read_recording(sample + ".tgpu");
  EXPECT_EQ(recording.damage, "");
  EXPECT_EQ(text_of(recording.timeline), read_file(sample + ".txt"));
}

// Release 1a5dddf added events to format 1, and wrote these.
TEST(Recording, WhatRelease1a5dddfWroteOpensWhole) {
  const std::map<std::string, std::string> findings{
      {"hang", "deadlock"}, {"exception", "python-exception"}, {"nccl", "killed"}, {"limit", "limit-reached"}};
  for (const auto& [name, finding] : findings) {
    const Recording recording = read_recording(SOURCE_DIR "/tests/recordings/format-1-" + name + ".tgpu");
    EXPECT_EQ(recording.damage, "") << name;
    EXPECT_EQ(diagnose(recording.timeline).at(0).findings.at(0).id, finding);
    EXPECT_EQ(json_of(recording.timeline).find("AllReduce") != std::string::npos, name == "nccl");
  }
}

}  // namespace
}  // namespace tracegpu::test
