#include "agent/jobs/ledger.h"

#include "scenario.h"

namespace tracegpu::test {
namespace {

class Ledger : public testing::Test {
 protected:
  static constexpr std::uint32_t root = 0, alice = 1, bob = 2;

  JobLedger::Token start(std::uint32_t user, const std::string& job) {
    return ledger.enter({.uid = user, .slurm_job = job}, Clock::now());
  }
  // None if the user would have to wait.
  std::optional<JobState> state(std::uint32_t user, const std::string& job) {
    ledger.note_read_until(asked);
    const auto status = ledger.status(user, job, asked);
    return status ? std::optional(status->state) : std::nullopt;
  }

  JobLedger ledger;
  const Time asked = Clock::now();
};

TEST_F(Ledger, JobRunsUntilItsLastProcessEndsAndOnlyItsUserAndRootAreTold) {
  JobLedger::Token script = start(alice, "7");
  start(alice, "7");
  EXPECT_EQ(state(alice, "7"), JobState::running);
  script.reset();
  EXPECT_EQ(state(alice, "7"), JobState::ended);
  EXPECT_EQ(state(root, "7"), JobState::ended);
  EXPECT_EQ(state(bob, "7"), JobState::not_seen);
  EXPECT_EQ(state(alice, "8"), JobState::not_seen);
  ledger.note_incident({.uid = alice, .labels = {.slurm_job = "7"}});
  EXPECT_EQ(state(alice, "7"), JobState::failed);
}

TEST_F(Ledger, ReaderWaitsUntilTheKernelHasBeenReadPastTheQuestion) {
  ledger.note_read_until(asked - 1ms);
  EXPECT_FALSE(ledger.status(alice, "", asked));
  ledger.note_read_until(asked);
  EXPECT_TRUE(ledger.status(alice, "", asked));
}

TEST_F(Ledger, ReaderWaitsOnlyForEarlierFailuresThatMayConcernThem) {
  start(alice, "7");
  start(bob, "8");
  JobLedger::Token earlier = ledger.begin_work(alice, asked - 1ms);
  const JobLedger::Token later = ledger.begin_work(alice, asked + 1ms);
  EXPECT_EQ(state(alice, "7"), std::nullopt);
  EXPECT_EQ(state(root, "7"), std::nullopt);
  EXPECT_EQ(state(root, ""), std::nullopt);
  EXPECT_EQ(state(root, "8"), JobState::ended);
  EXPECT_EQ(state(bob, "7"), JobState::not_seen);
  earlier.reset();
  EXPECT_EQ(state(alice, "7"), JobState::ended);
  EXPECT_EQ(state(root, ""), JobState::not_seen);
}

TEST_F(Ledger, JobThatIsOlderThanTheAgentIsKnownOnlyInPart) {
  ledger.enter({.uid = alice, .slurm_job = "7"}, asked - 1h);
  start(alice, "8");
  ledger.note_read_until(asked);
  EXPECT_TRUE(ledger.status(alice, "7", asked).value().known_for);
  EXPECT_FALSE(ledger.status(alice, "8", asked).value().known_for);
}

TEST_F(Ledger, JobThatMayHaveBeenDroppedIsNotSaidToHaveHadNoIncident) {
  start(alice, "7");
  const JobLedger::Token running = start(alice, "8"), others = start(bob, "9");
  ledger.note_unexamined(alice, Clock::now() + 1ms);
  EXPECT_EQ(state(alice, "7"), JobState::ended);
  EXPECT_EQ(state(alice, "8"), JobState::unexamined);
  EXPECT_EQ(state(bob, "9"), JobState::running);
}

TEST_F(Ledger, UserWithManyJobsMakesOnlyTheirOwnOldestBeForgotten) {
  start(bob, "old");
  const JobLedger::Token running = start(alice, "long");
  for (std::size_t job = 0; job < JobLedger::most_ended + 10; job++) start(alice, std::to_string(job));
  EXPECT_EQ(state(alice, "0"), JobState::not_seen);
  EXPECT_EQ(state(alice, "20"), JobState::ended);
  EXPECT_EQ(state(alice, "long"), JobState::running);
  EXPECT_EQ(state(bob, "old"), JobState::ended);
}

}  // namespace
}  // namespace tracegpu::test
