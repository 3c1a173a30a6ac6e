// Descriptor passing, on each route that this kernel has.
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include <csignal>
#include <filesystem>
#include <fstream>
#include <map>
#include <set>
#include <sstream>

#include "harness.h"

namespace tracegpu::test {
namespace {

// One transfer as both ends know it: sender, its numbers, receiver, its numbers.
struct Passage {
  int from = 0;
  std::vector<int> sent;
  int to = 0;
  std::vector<int> received;
  auto operator<=>(const Passage&) const = default;
};

class Descriptors : public EndToEnd {
 protected:
  // The flags that force each route. Two of them give the same route where a kernel lacks one, and it runs once.
  static const std::vector<Words>& routes() {
    static const std::vector<Words> distinct = [] {
      std::map<std::string, Words> by_route;
      for (const Words& flags :
           {Words{}, Words{"--without", "socket-tracepoints"}, Words{"--without", "socket-tracepoints,socket-fexit"}}) {
        const std::string doctor = run(Words{trace_gpu, "doctor"} + flags).out;
        const std::size_t row = doctor.find(" descriptors  ");
        by_route.emplace(doctor.substr(row, doctor.find('\n', row) - row), flags);
      }
      std::vector<Words> flags;
      flags.reserve(by_route.size());
      for (const auto& [route, words] : by_route) flags.push_back(words);
      return flags;
    }();
    return distinct;
  }

  // Each receiver's messages, in its own order.
  static std::map<int, std::vector<Passage>> logged_passages() {
    std::map<long, Passage> by_serial;
    std::map<int, std::vector<long>> order;
    for (const auto& entry : std::filesystem::directory_iterator(".")) {
      if (!entry.path().filename().string().starts_with("log-")) continue;
      std::ifstream log(entry.path());
      for (std::string line, verb; std::getline(log, line);) {
        std::istringstream words(line);
        long serial = 0;
        int pid = 0;
        words >> verb >> serial >> pid;
        Passage& passage = by_serial[serial];
        (verb == "sent" ? passage.from : passage.to) = pid;
        (verb == "sent" ? passage.sent : passage.received).assign(std::istream_iterator<int>(words), {});
        if (verb == "received") order[pid].push_back(serial);
      }
      std::filesystem::remove(entry.path());
    }
    std::map<int, std::vector<Passage>> passages;
    for (const auto& [pid, serials] : order) {
      for (const long serial : serials) passages[pid].push_back(by_serial[serial]);
    }
    return passages;
  }

  // Those of which both ends were seen, by receiver and in time order.
  static std::map<int, std::vector<Passage>> reported_passages(const Traced& traced) {
    std::multimap<double, Passage> by_time;
    for (const Json& transfer : traced.report.at("fd_transfers")) {
      if (transfer.at("from_pid") == nullptr || transfer.at("to_pid") == nullptr) continue;
      Passage passage{transfer.at("from_pid"), {}, transfer.at("to_pid"), {}};
      for (const Json& file : transfer.at("files")) {
        passage.sent.push_back(file.at("from_fd"));
        if (file.at("arrived")) passage.received.push_back(file.at("to_fd"));
      }
      by_time.emplace(transfer.at("time"), passage);
    }
    std::map<int, std::vector<Passage>> passages;
    for (const auto& [time, passage] : by_time) passages[passage.to].push_back(passage);
    return passages;
  }
};

TEST_F(Descriptors, EachKindOfFileAndEachFateOnEachRoute) {
  // The null device under a GPU's name: the kind goes by the name.
  ASSERT_EQ(mknod("nvidia0", S_IFCHR | 0600, makedev(1, 3)), 0);
  for (const Words& route : routes()) {
    SCOPED_TRACE(testing::PrintToString(route));
    Traced traced = trace({program("descriptor_cases")}, route);
    EXPECT_THAT(traced.report.at("incidents"), IsEmpty());
    Json& transfers = traced.report.at("fd_transfers");
    if (traced.report.at("recordings").at(0).at("missing_features").dump().find("pidfd-getfd") == std::string::npos) {
      EXPECT_EQ(transfers.back().at("channel"), "pidfd_getfd");
      EXPECT_EQ(transfers.back().at("from_pid"), transfers.at(0).at("from_pid"));
      EXPECT_EQ(transfers.back().at("files").at(0).at("name"), "memfd:weights");
      transfers.erase(transfers.size() - 1);
    } else {
      EXPECT_THAT(values_of(traced.report.at("recordings").at(0).at("missing_features"), "name"),
                  Contains("pidfd-getfd"));
    }
    EXPECT_THAT(values_of(transfers, "sent"), ElementsAre("7", "3", "1", "1", "2", "1", "2"));
    EXPECT_THAT(values_of(transfers, "received"), ElementsAre("7", "1", "0", "1", "2", "1", "0"));
    EXPECT_THAT(values_of(transfers, "loss"),
                ElementsAre("", "buffer-too-small", "no-buffer", "", "", "", "socket-closed"));
    EXPECT_EQ(values_of(transfers, "from_pid"), values_of(transfers, "to_pid"));
    const Json& files = transfers.at(0).at("files");
    EXPECT_THAT(values_of(files, "kind"), ElementsAre("memfd", "shm", "eventfd", "pipe", "socket", "device", "nvidia"));
    EXPECT_EQ(files.at(1).at("name"), "/dev/shm/trace-gpu-test-" + transfers.at(0).at("from_pid").dump());
    EXPECT_EQ(files.at(5).at("name"), "/dev/null");
    EXPECT_EQ(transfers.at(3).at("peeks").size(), 1U);
    EXPECT_EQ(transfers.at(5).at("channel"), "datagram");
    EXPECT_THAT(values_of(traced.report.at("fd_send_failures"), "error"), ElementsAre("broken pipe"));
  }
}

TEST_F(Descriptors, LossAtTheLimitIsOneIncidentWhileTheJobRunsOn) {
  for (const Words& route : routes()) {
    SCOPED_TRACE(testing::PrintToString(route));
    const auto tracer = launch({program("drops_at_limit")}, route);
    tracer->wait_for("Descriptors lost in drops_at_limit");
    tracer->type("x");
    const Traced traced = finish(*tracer);
    const Json& incident = traced.incident();
    EXPECT_EQ(incident.at("kind"), "fd-loss");
    EXPECT_EQ(incident.at("signal"), nullptr);
    EXPECT_TRUE(has_frames(incident.at("threads").at(0), {"recvmsg", "receive_files", "collect", "main"}));
    EXPECT_THAT(values_of(traced.report.at("fd_transfers"), "received"), ElementsAre("2", "1", "0", "0", "0"));
    EXPECT_EQ(incident.at("fd_loss").at("dropped"), 7);
    const Json& table = incident.at("fd_loss").at("descriptors");
    EXPECT_EQ(table.at("open"), table.at("limit"));
    EXPECT_EQ(table.at("by_kind").at("socket"), 2);
  }
}

TEST_F(Descriptors, LossIsPartOfTheCrashThatFollowsInAPidNamespace) {
  const Traced traced = trace({"unshare", "--pid", "--fork", program("drops_at_limit"), "crash"});
  EXPECT_EQ(traced.incident().at("kind"), "crash");
  EXPECT_EQ(traced.incident().at("container_pid"), 1);
  EXPECT_EQ(traced.incident().at("fd_loss").at("transfer").at("to_pid"), traced.incident().at("pid"));
  EXPECT_THAT(traced.err, says("2 sent, 0 received (at the descriptor limit)"));
}

TEST_F(Descriptors, CrashInPassedMemorySaysWhoseItWas) {
  const auto tracer = launch({program("maps_passed_memory")});
  tracer->type("x");
  const Traced traced = finish(*tracer);
  EXPECT_EQ(traced.incident().at("fault").at("received_from").at("pid"), traced.incident().at("parent_pid"));
  EXPECT_THAT(traced.err, says("That memory came from process"));
  EXPECT_THAT(traced.err, says("descriptors open"));
}

TEST_F(Descriptors, PeerOutsideTheTraceIsUnknownAndAWaitingReceiverIsSeen) {
  Subprocess job({program("maps_passed_memory")});
  job.wait_for("ready");
  const std::string child = run({"pgrep", "-P", std::to_string(job.pid())}).out;
  const auto tracer = attach({"-p", child});
  job.type("x");
  const Traced traced = finish(*tracer);
  const Json& transfers = traced.report.at("fd_transfers");
  const std::string pid = traced.incident().at("pid").dump();
  EXPECT_THAT(values_of(transfers, "from_pid"), ElementsAre("", pid));
  EXPECT_THAT(values_of(transfers, "to_pid"), ElementsAre(pid, ""));
  EXPECT_THAT(values_of(transfers, "received"), ElementsAre("1", ""));
  EXPECT_EQ(transfers.at(0).at("peer_pid"), job.pid());
}

TEST_F(Descriptors, RandomTrafficAgreesWithTheProcessesOwnLogs) {
  for (const Words& route : routes()) {
    SCOPED_TRACE(testing::PrintToString(route));
    // Emulated, the full count takes minutes. TRACE_GPU_FULL asks for it all the same.
    const std::string count =
        getenv("TRACE_GPU_GUEST") != nullptr && getenv("TRACE_GPU_FULL") == nullptr ? "4000" : "100000";
    const Traced traced =
        trace({program("passes_at_random"), "7", count}, route + Words{"--ring-size", "128M", "--window", "256M"});
    ASSERT_EQ(traced.status, 0);
    EXPECT_EQ(traced.report.at("lost_events"), 0);
    const auto logged = logged_passages();
    auto reported = reported_passages(traced);
    ASSERT_EQ(logged.size(), 3U);
    std::size_t messages = 0;
    for (const auto& [receiver, passages] : logged) {
      EXPECT_EQ(reported[receiver].size(), passages.size());
      EXPECT_TRUE(reported[receiver] == passages);
      messages += passages.size();
    }
    EXPECT_EQ(traced.report.at("fd_transfers").size(), messages);
  }
}

TEST_F(Descriptors, SmallRingCountsItsLossAndPairsNothingWrong) {
  // A tiny ring loses records all along, and may leave no pair. A stalled collector has pairs until its ring is full.
  for (const bool stalled : {false, true}) {
    Subprocess job(shell("read x; exec " + program("passes_at_random") + " 11 12000"));
    const auto tracer = attach(job, {"--ring-size", stalled ? "4M" : "64K"});
    if (stalled) tracer->signal(SIGSTOP);
    job.type("\n");
    ASSERT_EQ(job.finish().status, 0);
    tracer->signal(SIGCONT);
    const Traced traced = finish(*tracer);
    EXPECT_GT(traced.report.at("lost_events"), 0);
    auto logged = logged_passages();
    const auto reported = reported_passages(traced);
    EXPECT_TRUE(!stalled || !reported.empty());
    for (const auto& [receiver, passages] : reported) {
      auto next = logged[receiver].begin();
      for (const Passage& passage : passages) {
        next = std::find(next, logged[receiver].end(), passage);
        ASSERT_TRUE(next++ != logged[receiver].end()) << "a pair that did not happen";
      }
    }
  }
}

}  // namespace
}  // namespace tracegpu::test
