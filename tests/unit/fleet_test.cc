// What the fleet adds to one host: a job's key, the agent's holdings, the messages and the rule on a silent host.
#include "agent/jobs/holdings.h"
#include "base/error.h"
#include "diagnose/diagnose.h"
#include "recording/reader.h"
#include "scenario.h"
#include "wire/message.h"

namespace tracegpu::test {
namespace {

Program rank_meeting_at(const std::string& address, int rank = 0, int world_size = 2) {
  return {.rank = rank,
          .job_id = "run",
          .placing = {.source = "torchrun", .port = 29500, .address = address, .world_size = world_size}};
}

TEST(JobKey, IsTheSameOnEveryHostOfAJobAndOfNoOther) {
  EXPECT_EQ(key_of_job(rank_meeting_at("head"), "a"), key_of_job(rank_meeting_at("head", 1), "b"));
  EXPECT_NE(key_of_job(rank_meeting_at("head"), "a"), key_of_job(rank_meeting_at("other-head"), "a"));
  EXPECT_NE(key_of_job(rank_meeting_at("localhost"), "a"), key_of_job(rank_meeting_at("localhost"), "b"));
  Program task = rank_meeting_at("head");
  task.slurm_job = "7";
  EXPECT_EQ(key_of_job(task, "a"), key_of_job({.slurm_job = "7"}, "b"));
  EXPECT_EQ(key_of_job({}, "a"), "");
}

TEST(Holdings, HaveTheRanksOfTheLargestWorldAndEndWithTheLastProcess) {
  Holdings holdings;
  auto launcher = holdings.enter(&holdings, "key", rank_meeting_at("head", 1, 2), Clock::now());
  auto rank = holdings.enter(&holdings, "key", rank_meeting_at("head", 9, 16), Clock::now());
  const Holdings::Changes running = holdings.changes_since(0, {});
  ASSERT_EQ(running.holdings.size(), 1);
  EXPECT_THAT(running.holdings[0].ranks, ElementsAre(9));
  rank.reset();
  EXPECT_THAT(holdings.changes_since(running.version, {}).holdings, IsEmpty());
  launcher.reset();
  EXPECT_TRUE(holdings.changes_since(running.version, {}).holdings.at(0).ended);
}

TEST(Holdings, ManyChangesComeInSeveralAnswersWithNoneLeftOut) {
  Holdings holdings;
  for (int i = 0; i < 100; i++) holdings.enter(&holdings, std::to_string(i), rank_meeting_at("head"), Clock::now());
  std::set<std::string> keys;
  for (Holdings::Changes changes; !(changes = holdings.changes_since(changes.version, {})).holdings.empty();) {
    for (const JobHolding& each : changes.holdings) keys.insert(each.key);
  }
  EXPECT_EQ(keys.size(), 100);
}

TEST(Messages, KeepTheirBytesAndLoseWhatATerminalWouldActOn) {
  const std::string body("a\n\0b", 4);
  const Envelope message = decode_message(encode_message({{{"text", "\x1b[2J"}}, body}));
  EXPECT_EQ(message.head.at("text"), "\\x1b[2J");
  EXPECT_EQ(message.body, body);
  for (const std::string& bad : {std::string("{}"), std::string("[]\n"), "{\"a\":" + std::string(100'000, '[') + "\n"})
    EXPECT_THROW(decode_message(bad), Error);
}

// The golden recording has two hosts whose ranks wait, and the silence of the third, whose last heartbeat this moves.
Incident verdict_with_heartbeat_moved_by(Duration shift, std::deque<Timeline>& hosts) {
  RecordingReader reader(SOURCE_DIR "/tests/golden/recordings/host-silent.tgpu");
  std::vector<Analysis> analyses;
  do {
    Header header = reader.header();
    header.wall_clock_ns += shift.count();
    const Timeline& timeline = hosts.emplace_back(header.silence ? Timeline(header) : read_recording(reader).timeline);
    analyses.push_back({&timeline, find_incidents(timeline)});
  } while (reader.next_recording());
  diagnose(analyses, default_clock_error);
  return std::ranges::find(analyses, false, &Analysis::shares_a_hang)->incidents.at(0);
}

TEST(SilentHost, IsToBlameOnlyIfItFellSilentBeforeTheJobStopped) {
  std::deque<Timeline> hosts;
  const Incident lost = verdict_with_heartbeat_moved_by({}, hosts);
  EXPECT_EQ(lost.blamed_host, "node3");
  EXPECT_EQ(lost.root, true);
  const Incident outlived = verdict_with_heartbeat_moved_by(std::chrono::minutes(2), hosts);
  EXPECT_EQ(outlived.blamed_host, "");
  EXPECT_NE(outlived.findings.at(0).id, "host-silent");
}

}  // namespace
}  // namespace tracegpu::test
