#include "agent/store/store.h"

#include <fmt/core.h>
#include <sys/stat.h>

#include <array>
#include <filesystem>
#include <fstream>

#include "agent/store/query.h"
#include "base/error.h"
#include "recording/reader.h"
#include "scenario.h"

namespace tracegpu::test {
namespace {

namespace fs = std::filesystem;
using testing::SizeIs;

class StoreTest : public testing::Test {
 protected:
  void SetUp() override { ASSERT_NE(mkdtemp(path_.data()), nullptr); }
  void TearDown() override { fs::remove_all(path_); }

  Store::Added add(Store& store, int signature, const std::string& comm = "train", std::uint32_t uid = 0) {
    const Occurrence occurrence{
        .time = now_ += 1s, .pid = ++pid_, .comm = comm, .uid = uid, .signature = fmt::format("{:016x}", signature)};
    Store::Added added = store.add(occurrence, store.wants_sample(occurrence) ? std::string(12000, 'r') : "");
    EXPECT_EQ(store.commit(), "");
    return added;
  }

  // One failure of signature 1, in a job with no ranks.
  Occurrence failure_of(const std::string& job, std::uint32_t uid = 0) {
    return {.time = now_ += 1s,
            .kind = "exception",
            .pid = ++pid_,
            .uid = uid,
            .labels = {.slurm_job = job},
            .signature = fmt::format("{:016x}", 1)};
  }

  static void offer(Store& store, const Occurrence& occurrence) {
    EXPECT_EQ(
        store.add(occurrence, store.wants_sample(occurrence) ? "of job " + occurrence.labels.slurm_job : "").error, "");
  }

  std::string recording_of(const std::string& job) const {
    const Matches found = search_store({.store = path_, .job = job});
    EXPECT_THAT(found.unreadable, IsEmpty());
    return found.groups.empty() ? "" : read_file(found.groups[0].recent[0].file).value_or("");
  }

  std::vector<int> recorded_pids() const {
    std::vector<int> pids;
    for (const Group& group : search_store({.store = path_}).groups) {
      for (const Occurrence& occurrence : group.recent) {
        if (!occurrence.file.empty()) pids.push_back(occurrence.pid);
      }
    }
    return pids;
  }

  std::uintmax_t bytes_on_disk() const {
    std::uintmax_t bytes = 0;
    for (const auto& entry : fs::recursive_directory_iterator(path_))
      bytes += entry.is_regular_file() ? entry.file_size() : 0;
    return bytes;
  }

  std::string path_ = "/tmp/trace-gpu-store-XXXXXX";
  WallTime now_ = std::chrono::system_clock::now();
  int pid_ = 0;
};

TEST_F(StoreTest, RepeatsAreCountedAndALaterOneReplacesASampleButNotTheFirst) {
  Store store(path_, {});
  for (int i = 0; i < 40; i++) add(store, 1);
  EXPECT_THAT(recorded_pids(), ElementsAre(1, 2, 3));
  now_ += 1h;
  EXPECT_EQ(add(store, 1).count, 41U);
  EXPECT_THAT(recorded_pids(), ElementsAre(1, 3, 41));
}

TEST_F(StoreTest, ProgramThatFailsInManyWaysEvictsOnlyItself) {
  Store store(path_, {.size = 128 << 10});
  add(store, 1, "train", 7);
  add(store, 2, "train");
  for (int signature = 3; signature < 40; signature++) add(store, signature, "fuzzer");
  EXPECT_THAT(recorded_pids(), testing::IsSupersetOf({1, 2, 39}));
  EXPECT_LE(bytes_on_disk(), store.usage().bytes);
  EXPECT_LE(store.usage().bytes, 128U << 10);
  EXPECT_GT(store.usage().evictions, 0U);
}

TEST_F(StoreTest, RepeatInAFullStoreTakesNoOtherFailuresOnlyRecording) {
  Store store(path_, {.size = 64 << 10});
  for (const int signature : {1, 2, 3, 4, 4, 4, 4, 4, 4, 4, 4, 4, 4, 4, 4, 4, 4, 4, 4}) add(store, signature);
  EXPECT_THAT(recorded_pids(), ElementsAre(4, 3, 2, 1));
  EXPECT_LE(bytes_on_disk(), 64U << 10);
}

TEST_F(StoreTest, EachJobThatHasANameKeepsItsOwnRecording) {
  Store store(path_, {.samples = 1});
  for (int i = 0; i < 40; i++) {
    Occurrence failure = failure_of("");
    const std::array names{&failure.labels.slurm_job, &failure.labels.container, &failure.labels.pod_uid,
                           &failure.job_id};
    *names.at(i % names.size()) = std::to_string(i);
    offer(store, failure);
  }
  store.commit();
  EXPECT_THAT(recorded_pids(), SizeIs(40));
}

TEST_F(StoreTest, CrashLoopInOneJobIsCountedAndTakesNoOtherJobsRecording) {
  Store store(path_, {});
  for (const char* job : {"1", "2", "3", "4"}) offer(store, failure_of(job));
  for (int hour = 0; hour < 5; hour++, now_ += 1h) {
    for (int i = 0; i < 100; i++) offer(store, failure_of("5"));
  }
  store.commit();
  EXPECT_THAT(recorded_pids(), ElementsAre(1, 2, 3, 4, 5, 405));
}

TEST_F(StoreTest, SweepTooLargeForOneIndexFileSurvivesARestartAndExpires) {
  constexpr int jobs = 200;
  const WallTime began = now_;
  {
    Store store(path_, {});
    for (int job = 1; job <= jobs; job++) {
      Occurrence failure = failure_of(std::to_string(job));
      failure.summary.assign(8000, '\1');
      offer(store, failure);
      if (job % 30 == 0 || job == jobs) store.commit();
    }
    EXPECT_GT(bytes_on_disk(), 4U << 20);
  }
  std::ofstream(path_ + "/0/0000000000000001-999.json") << "a page that no index came to list";
  Store store(path_, {.age = 1h});
  EXPECT_THAT(store.take_warnings(), IsEmpty());
  EXPECT_FALSE(store.wants_sample(failure_of("1")));
  EXPECT_THAT(recorded_pids(), SizeIs(jobs));
  EXPECT_EQ(recording_of("7"), "of job 7");

  store.expire(began + 1h + 100500ms);
  store.commit();
  EXPECT_THAT(recorded_pids(), SizeIs(jobs - 100));
  store.expire(began + 1h + 199500ms);
  store.commit();
  EXPECT_EQ(recording_of("200"), "of job 200");
  EXPECT_EQ(std::ranges::distance(fs::directory_iterator(path_ + "/0")), 2);
}

TEST_F(StoreTest, SweepThatFillsTheStoreLosesItsOwnOldestJobs) {
  Store store(path_, {.size = 1 << 20});
  for (const char* job : {"a", "b"}) offer(store, failure_of(job, 7));
  add(store, 2);
  for (int job = 1; job <= 400; job++) {
    offer(store, failure_of(std::to_string(job)));
    if (job % 50 == 0) store.commit();
  }
  EXPECT_THAT(recorded_pids(), testing::IsSupersetOf({1, 2, 3}));
  EXPECT_EQ(recording_of("1"), "");
  for (const std::string job : {"250", "400"}) EXPECT_EQ(recording_of(job), "of job " + job);
  EXPECT_LE(bytes_on_disk(), 1U << 20);
}

TEST_F(StoreTest, StoreOfVersionOneIsTakenOverWhole) {
  fs::copy(SOURCE_DIR "/tests/recordings/store-1", path_, fs::copy_options::recursive);
  const Group before = search_store({.store = path_}).groups.at(0);
  Store store(path_, {.age = std::chrono::years(100)});
  EXPECT_THAT(store.take_warnings(), IsEmpty());
  Occurrence failure = failure_of("4243");
  failure.signature = before.latest().signature;
  offer(store, failure);
  store.commit();
  EXPECT_THAT(recorded_pids(), testing::UnorderedElementsAre(before.recent[0].pid, failure.pid));
  EXPECT_EQ(search_store({.store = path_}).groups.at(0).count, before.count + 1);
}

TEST_F(StoreTest, OldIncidentsGo) {
  Store store(path_, {.age = 1h});
  add(store, 1);
  add(store, 2);
  now_ += 2h;
  add(store, 2);
  store.expire(now_);
  store.commit();
  EXPECT_THAT(recorded_pids(), ElementsAre(3));
  EXPECT_EQ(store.usage().recordings, 1U);
}

TEST_F(StoreTest, RestartRemovesOnlyWhatWasNeverCommitted) {
  {
    Store store(path_, {});
    add(store, 1);
    add(store, 2);
    store.add({.time = now_, .signature = std::string(16, 'f')}, "never committed");
  }
  std::ofstream(path_ + "/0/0000000000000002.json") << "{\"format\": 2}";
  std::ofstream(path_ + "/0/notes.txt") << "an operator's";
  std::ofstream(path_ + "/0/.unfinished") << "half";
  Store store(path_, {});
  EXPECT_THAT(store.take_warnings(), ElementsAre(HasSubstr("0000000000000002.json cannot be read")));
  EXPECT_EQ(std::ranges::distance(fs::directory_iterator(path_ + "/0")), 5);
  EXPECT_EQ(add(store, 1).count, 2U);
}

TEST_F(StoreTest, LinksAndFifosInTheStoreAreNotFollowed) {
  fs::create_directories(path_ + "/0");
  fs::create_directories(path_ + "/elsewhere");
  fs::create_directory_symlink("elsewhere", path_ + "/7");
  fs::create_symlink("../elsewhere/victim", path_ + "/0/.unfinished");
  fs::create_symlink("../elsewhere/victim", path_ + "/0/0000000000000001.json");
  mkfifo((path_ + "/0/0000000000000002.json").c_str(), 0600);
  Store store(path_, {});
  EXPECT_EQ(add(store, 1).error, "");
  EXPECT_THAT(store.add({.time = now_, .uid = 7, .signature = std::string(16, 'f')}, "x").error,
              HasSubstr("cannot write"));
  EXPECT_TRUE(fs::is_empty(path_ + "/elsewhere"));
  EXPECT_THAT(search_store({.store = path_}).unreadable, SizeIs(2));
  EXPECT_THROW(Store(path_ + "/7", {}), Error);
}

TEST(StoreFormat, VersionOneOpens) {
  const Matches found = search_store({.store = SOURCE_DIR "/tests/recordings/store-1"});
  EXPECT_THAT(found.unreadable, IsEmpty());
  ASSERT_THAT(found.groups, SizeIs(1));
  const Group& group = found.groups[0];
  EXPECT_EQ(group.count, 2U);
  EXPECT_EQ(group.latest().labels.slurm_job, "4242");
  EXPECT_EQ(group.latest().rank, 3);
  const Recording recording = read_recording(group.recent[0].file);
  EXPECT_EQ(recording.damage, "");
  const auto incidents = find_incidents(recording.timeline);
  ASSERT_THAT(incidents, SizeIs(1));
  EXPECT_EQ(number(incidents[0].process->pid()), group.recent[0].pid);
}

}  // namespace
}  // namespace tracegpu::test
