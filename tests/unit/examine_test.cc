// The examination of a job's history, and the threads that a trace, the agent and an export do their work on. A double
// stands for the unwinder.
#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>

#include "agent/jobs/incident_keeper.h"
#include "agent/store/query.h"
#include "base/text.h"
#include "examine/examination.h"
#include "examine/files/perfetto_export.h"
#include "examine/live/reporter.h"
#include "gate.h"
#include "recording/reader.h"
#include "recording/writer.h"
#include "scenario.h"
#include "timeline/raw_stack.h"

namespace tracegpu::test {
namespace {

using testing::SizeIs;

// Gives stack N one frame, of the function `function_N`.
struct UnwinderDouble {
  Unwind unwind() {
    return [this](const std::vector<StackRef>& stacks) {
      if (gate != nullptr) gate->pass();
      if (std::exchange(throws_once, false)) throw std::runtime_error("the double failed");
      std::vector<StackUnwound> unwound;
      for (const StackRef& stack : stacks) {
        asked.push_back(static_cast<int>(stack.id));
        unwound.push_back({stack.id, {{{.function = fmt::format("function_{}", asked.back()), .module = "/job"}}}});
      }
      return unwound;
    };
  }

  std::vector<int> asked;
  Gate* gate = nullptr;
  bool throws_once = false;
};

// Takes what is written to a descriptor for as long as it lives.
class CapturedOutput {
 public:
  CapturedOutput(int fd, std::string path) : fd_(fd), path_(std::move(path)), saved_(dup(fd)) {
    std::fflush(nullptr);
    dup2(Fd(creat(path_.c_str(), 0600)).get(), fd_);
  }
  ~CapturedOutput() { dup2(saved_.get(), fd_); }

  std::string text() const { return read_file(path_).value_or(""); }

 private:
  int fd_;
  std::string path_;
  Fd saved_;
};

// Each test runs in an empty folder of its own. Process 1 is the launcher of the job.
class Examining : public testing::Test {
 protected:
  void SetUp() override {
    ASSERT_NE(mkdtemp(folder_.data()), nullptr);
    std::filesystem::current_path(folder_);
  }
  void TearDown() override {
    std::filesystem::current_path(started_in_);
    std::filesystem::remove_all(folder_);
  }

  static StackRef raw_stack(int id) { return {static_cast<StackId>(id), std::make_shared<RawStack>()}; }

  // A new worker crashes. Its stack has its pid as its number, unless one is given. To the agent it is a job of its
  // own.
  void crash(int pid, std::optional<int> stack = {}) {
    job.pass(10s);
    job.fork(1, pid);
    job.add(pid, pid, MemoryCleared{});
    job.add(pid, pid, Executed{"worker", {}});
    Fault fault{.signal = SIGSEGV, .code = SEGV_MAPERR, .address = Address{8}, .access = "read"};
    fault.snapshot.stack = raw_stack(stack.value_or(pid));
    job.fault(pid, pid, fault);
    job.end(pid, SIGSEGV);
  }

  std::vector<Event> new_events() {
    const auto first = static_cast<std::ptrdiff_t>(std::exchange(taken_, job.events().size()));
    return {job.events().begin() + first, job.events().end()};
  }
  History& history() {
    history_.append(new_events());
    return history_;
  }

  static Recording read(const std::string& path) {
    RecordingReader reader(path);
    return read_recording(reader);
  }
  // The innermost function of each incident, which must have a stack.
  static std::vector<std::string> crashed_in(const Timeline& timeline) {
    std::vector<std::string> functions;
    for (const Incident& incident : find_incidents(timeline)) {
      const Stack* stack = timeline.stack(incident.fault()->snapshot.stack);
      functions.push_back(stack == nullptr ? "" : stack->frames.at(0).function);
    }
    return functions;
  }
  static std::size_t times_in(const std::string& text, const std::string& phrase) {
    std::size_t times = 0;
    for (auto at = text.find(phrase); at != std::string::npos; at = text.find(phrase, at + 1)) times++;
    return times;
  }

  Scenario job;
  UnwinderDouble unwinder;
  const User user{.uid = geteuid(), .gid = getegid()};

 private:
  const std::filesystem::path started_in_ = std::filesystem::current_path();
  std::string folder_ = "/tmp/trace-gpu-examine-XXXXXX";
  History history_{1 << 20};
  std::size_t taken_ = 0;
};

TEST_F(Examining, UnwindsOnlyTheIncidentsThatItIsGivenAndEachStackOnce) {
  crash(2);
  crash(3);
  Examination examination({}, history().whole());
  examination.unwind({examination.incidents().at(1)}, unwinder.unwind());
  EXPECT_THAT(crashed_in(examination.timeline()), ElementsAre("", "function_3"));
  examination.unwind(examination.incidents(), unwinder.unwind());
  EXPECT_THAT(crashed_in(examination.timeline()), ElementsAre("function_2", "function_3"));
  EXPECT_THAT(unwinder.asked, ElementsAre(3, 2));
}

TEST_F(Examining, RecordingHasTheStacksAndTheHostsEvents) {
  crash(2);
  Examination examination({}, history().whole());
  examination.add_host_event({.time = job.now(), .what = Lost{.source = "events", .total = 5}});
  examination.unwind(examination.incidents(), unwinder.unwind());
  std::ofstream("saved.tgpu") << examination.recording_of(examination.incidents().at(0));
  const Recording saved = read("saved.tgpu");
  EXPECT_EQ(saved.damage, "");
  EXPECT_THAT(crashed_in(saved.timeline), ElementsAre("function_2"));
  EXPECT_EQ(saved.timeline.lost_events(), 5U);
}

TEST_F(Examining, RememberingUnwinderKeepsTheStacksOfItsLastCallAndNoOthers) {
  RememberingUnwinder unwind(unwinder.unwind());
  EXPECT_THAT(unwind({raw_stack(1), raw_stack(2)}), SizeIs(2));
  EXPECT_EQ(unwind({raw_stack(2), raw_stack(3)}).at(0).stack.frames.at(0).function, "function_2");
  EXPECT_THAT(unwind({raw_stack(1)}), SizeIs(1));
  EXPECT_THAT(unwinder.asked, ElementsAre(1, 2, 3, 1));
}

// The flag is relaxed, so only the history can order the other thread's reads before its own writes. TSan checks that.
TEST_F(Examining, HistoryIsTrimmedInPlaceOnceAnotherThreadHasLetGoOfItsExcerpt) {
  job.fork(1, 2);
  history().trim_to(0);
  std::atomic<bool> let_go = false;
  std::size_t processes_seen = 0;
  std::thread reader([&, excerpt = history().whole()]() mutable {
    processes_seen = Examination({}, std::move(excerpt)).timeline().processes().size();
    let_go.store(true, std::memory_order_relaxed);
  });
  while (!let_go.load(std::memory_order_relaxed)) std::this_thread::yield();
  job.fork(1, 3);
  history().trim_to(0);
  reader.join();
  EXPECT_EQ(processes_seen, 2U);
  EXPECT_THAT(Examination({}, history().whole()).timeline().processes(), SizeIs(3));
}

TEST_F(Examining, ExportThatDecodesOnAnotherThreadEqualsOneThatDoesNot) {
  for (int pid = 2; pid < 2500; pid++) {
    job.fork(1, pid);
    job.end(pid, 0);
  }
  {
    std::ofstream file("long.tgpu");
    RecordingWriter writer({}, [&](std::string_view frame) { return bool(file << frame); });
    for (const Event& event : job.events()) writer.add(event);
    writer.add({.time = job.now(), .what = TraceEnded{"duration"}});
    writer.flush();
  }
  ASSERT_EQ(run_export({.files = {"long.tgpu"}, .output = "threaded.pftrace"}), 0);

  RecordingReader reader("long.tgpu");
  std::string bytes;
  PerfettoExport plain([&](std::string_view more) { bytes += more; }, false);
  plain.begin_recording(reader.header());
  while (const std::optional<Event> event = reader.next()) plain.add(*event);
  plain.end_recording(reader.damage());
  plain.finish();
  EXPECT_GT(bytes.size(), job.events().size());
  EXPECT_TRUE(read_file("threaded.pftrace") == bytes);
}

class Reporting : public Examining {
 protected:
  // Returns what the reporter printed, which for a launched job goes to stderr.
  std::string report(const std::function<void(Reporter&)>& collect) {
    const CapturedOutput printed(STDERR_FILENO, "stderr");
    Reporter reporter(options, user, {}, unwinder.unwind());
    reporter.begin();
    collect(reporter);
    job.add(0, 0, TraceEnded{"exit"});
    succeeded = reporter.finish(history(), {});
    return printed.text();
  }

  TraceOptions options{.command = {"job"}, .output = "trace.tgpu"};
  bool succeeded = false;
};

TEST_F(Reporting, EachIncidentIsUnwoundPrintedAndSavedOnce) {
  const std::string text = report([&](Reporter& reporter) {
    for (const int pid : {2, 3}) {
      crash(pid);
      reporter.stream(history());
      reporter.report(history(), {});
    }
  });
  EXPECT_TRUE(succeeded);
  EXPECT_THAT(unwinder.asked, ElementsAre(2, 3));
  EXPECT_EQ(times_in(text, "[null-pointer]"), 2U) << text;
  EXPECT_THAT(crashed_in(read("trace.tgpu").timeline), ElementsAre("function_2", "function_3"));
}

TEST_F(Reporting, CollectorGoesOnWhileTheUnwinderIsStuckAndWhatIsNotShownIsCounted) {
  Gate gate;
  unwinder.gate = &gate;
  const std::string text = report([&](Reporter& reporter) {
    crash(2);
    reporter.report(history(), {});
    gate.wait_for_arrival();
    history().trim_to(0);
    const std::vector<Event> fork{job.events().at(1)};
    for (int i = 0; i < 256 + 10; i++) reporter.show(fork);
    gate.open();
    while (!reporter.idle()) std::this_thread::yield();
    reporter.show(fork);
  });
  EXPECT_THAT(text, HasSubstr("function_2"));
  EXPECT_THAT(text, HasSubstr("10 events not shown"));
}

TEST_F(Reporting, ReportThatFailsIsToldAndTheNextIsStillMade) {
  unwinder.throws_once = true;
  const std::string text = report([&](Reporter& reporter) {
    crash(2);
    reporter.report(history(), {});
  });
  EXPECT_FALSE(succeeded);
  EXPECT_THAT(text, HasSubstr("cannot make a report: the double failed"));
  EXPECT_THAT(text, HasSubstr("function_2"));
}

class Keeping : public Examining {
 protected:
  // Runs the agent's threads, with this one in the collector's place and another that scrapes the metrics.
  void run_agent(const std::function<void(IncidentKeeper&)>& collect) {
    const CapturedOutput out(STDOUT_FILENO, "stdout"), err(STDERR_FILENO, "stderr");
    {
      const std::jthread scraper([&](const std::stop_token& stop) {
        while (!stop.stop_requested() && !metrics.text().empty()) std::this_thread::yield();
      });
      Store store(settings.store, settings.limits);
      IncidentKeeper keeper(settings, {}, store, metrics, ledger, unwinder.unwind());
      collect(keeper);
    }
    log = out.text();
    complaints = err.text();
  }

  // Lets the incidents settle, and returns the jobs that are then due.
  std::vector<DueJob> settle() {
    std::vector<Event> events = new_events();
    metrics.count_events(events);
    jobs_.take(std::move(events), {});
    job.pass(jobs_.next_due() - job.now());
    return jobs_.take_due(job.now());
  }
  void post_due(IncidentKeeper& keeper) {
    for (DueJob& due : settle()) keeper.post(std::move(due));
  }

  std::uint64_t incidents_in_store() const {
    std::uint64_t count = 0;
    for (const Group& group : search_store({.store = settings.store}).groups) count += group.count;
    return count;
  }

  const AgentSettings settings{.store = "store"};
  Metrics metrics{{}, settings.limits};
  JobLedger ledger;
  std::string log;
  std::string complaints;

 private:
  Jobs jobs_{1 << 20, Kills::jobs, ledger};
};

TEST_F(Keeping, CrashLoopIsCountedInFullAndOnlyItsSamplesAreUnwound) {
  run_agent([&](IncidentKeeper& keeper) {
    for (int pid = 2; pid < 22; pid++) {
      crash(pid, 7);
      post_due(keeper);
    }
  });
  EXPECT_EQ(complaints, "");
  EXPECT_EQ(times_in(log, "\n"), 20U);
  EXPECT_EQ(incidents_in_store(), 20U);
  EXPECT_THAT(unwinder.asked, SizeIs(settings.limits.samples));
  EXPECT_THAT(metrics.text(), testing::ContainsRegex("tracegpu_incidents_total[^\n]*null-pointer[^\n]* 20\n"));
}

TEST_F(Keeping, ReaderIsAnsweredOnlyOnceTheIncidentIsInTheStore) {
  Gate gate;
  unwinder.gate = &gate;
  ledger.note_read_until(Time::max());
  const auto is_answered = [&] { return ledger.status(0, "", job.now()).has_value(); };
  run_agent([&](IncidentKeeper& keeper) {
    // The last of these are only counted, and their index is written some time later.
    for (int pid = 2; pid < 8; pid++) {
      crash(pid, 7);
      post_due(keeper);
    }
    gate.wait_for_arrival();
    EXPECT_FALSE(is_answered());
    gate.open();
    while (!is_answered()) std::this_thread::yield();
    EXPECT_EQ(incidents_in_store(), 6U);
  });
}

TEST_F(Keeping, SecondCudaErrorOnTheSameThreadIsASecondIncident) {
  run_agent([&](IncidentKeeper& keeper) {
    job.fork(1, 2);
    job.add(2, 2, CudaRecorder{"cupti", "a test"});
    for (const auto& [context, result] : {std::pair{Address{0xc0}, 700}, {Address{0xc1}, 710}}) {
      CudaCall wait{.name = "cuCtxSynchronize", .verb = CudaVerb::synchronize, .result = result};
      wait.tid = Tid{2};
      wait.context = context;
      wait.ended = wait.began = job.now();
      wait.progress = CudaProgress::returned;
      job.add(2, 2, wait);
      job.add(2, 2, CudaThreadSeen{.recent = {wait}, .at_error = true});
      post_due(keeper);
    }
  });
  EXPECT_EQ(times_in(log, R"("kind":"cuda-error")"), 2U) << log;
  EXPECT_EQ(incidents_in_store(), 2U);
}

TEST_F(Keeping, OwnerWhoFillsTheQueueIsTheOneToLoseByIt) {
  Gate gate;
  unwinder.gate = &gate;
  run_agent([&](IncidentKeeper& keeper) {
    const auto post = [&](int pid, std::uint32_t owner) {
      crash(pid);
      DueJob due = std::move(settle().at(0));
      due.owner = owner;
      due.bytes = 4 * settings.window_size;
      keeper.post(std::move(due));
    };
    post(2, geteuid());
    gate.wait_for_arrival();
    post(3, geteuid());
    post(4, geteuid());
    post(5, geteuid() + 1);
    gate.open();
  });
  EXPECT_THAT(unwinder.asked, testing::UnorderedElementsAre(2, 3, 5));
  EXPECT_THAT(metrics.text(), HasSubstr("{source=\"incident-queue\"} 1\n"));
}

TEST_F(Keeping, JobThatCannotBeExaminedIsCountedAndTheNextIsKept) {
  unwinder.throws_once = true;
  run_agent([&](IncidentKeeper& keeper) {
    for (const int pid : {2, 3}) {
      crash(pid);
      post_due(keeper);
    }
  });
  EXPECT_THAT(complaints, HasSubstr("cannot examine a job: the double failed"));
  EXPECT_THAT(metrics.text(), HasSubstr("{source=\"incident-queue\"} 1\n"));
  EXPECT_EQ(incidents_in_store(), 1U);
}

}  // namespace
}  // namespace tracegpu::test
