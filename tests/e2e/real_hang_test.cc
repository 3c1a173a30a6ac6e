// Hangs in real software: PyTorch on gloo, Open MPI, and those that follow public reports.
#include <filesystem>
#include <map>
#include <regex>

#include "hang_harness.h"

namespace tracegpu::test {
namespace {

class RealHangs : public HangTest {
 protected:
  static Words torch_ranks(const std::string& name) { return {system_python, tests_dir + "/hangs/ranks.py", name}; }

  // mpirun always listens on 0.0.0.0, so it gets a network that has only loopback.
  Traced snapshot_of_mpi(const std::string& name, const std::string& duration = "400ms") const {
    const std::string script =
        "PATH=$PATH:/usr/sbin; ip link set lo up && exec mpirun -n 2 --allow-run-as-root --oversubscribe --mca pml ob1 "
        R"(--mca btl self,vader --mca btl_vader_backing_directory "$TMPDIR" --mca oob_tcp_if_include lo "$@")";
    const Subprocess job({"env", "TMPDIR=" + folder(), "HWLOC_COMPONENTS=-gl", "unshare", "-n", "sh", "-c", script,
                          "sh", program("mpi_ranks"), name});
    job.wait_for("stuck 0");
    job.wait_for("stuck 1");
    return snapshot({"-p", std::to_string(job.pid())}, duration);
  }
};

struct RankCase {
  Words arguments;
  int rank = 0;
  std::string verdict;
  Words says;
};

void PrintTo(const RankCase& each, std::ostream* out) { *out << each.arguments[0]; }  // NOLINT: GoogleTest's name

class EachRankCase : public RealHangs, public testing::WithParamInterface<RankCase> {};

TEST_P(EachRankCase, LeadsToItsRank) {
  const auto& [arguments, rank, verdict, patterns] = GetParam();
  const Traced traced = snapshot_of(Words{system_python, tests_dir + "/hangs/ranks.py"} + arguments);
  expect_finding(traced, verdict, patterns);
  EXPECT_EQ(traced.incident().at("rank"), rank);
}

const RankCase rank_cases[] = {
    {{"extra_collective"},
     2,
     "collective-mismatch likely",
     {"ranks 0, 1 wait in barrier", "all_reduce, under log_loss"}},
    {{"evaluates_alone"}, 1, "collective-mismatch likely", {"rank 1 waits in the forward pass of DDP"}},
    {{"raises_then_waits"}, 1, "raised-then-waits likely", {"MemoryError: batch 3 does not fit", "load_batch raised"}},
    {{"stuck_in_loader"}, 1, "waits-for-peer likely", {"rank 1 holds up ranks 0, 2", "DataLoader", "fetch_shard"}},
    {{"all_receive", "--variables"}, 0, "deadlock likely", {"ranks 0-2 all wait in recv"}},
};

INSTANTIATE_TEST_SUITE_P(Torch, EachRankCase, testing::ValuesIn(rank_cases),
                         [](const auto& each) { return each.param.arguments[0]; });

TEST_F(RealHangs, SlowRankIsNoHangAndComesFirst) {
  const Traced traced = snapshot_of(torch_ranks("slow_rank"), 1);
  EXPECT_THAT(traced.report.at("incidents"), IsEmpty()) << traced.out;
  EXPECT_THAT(traced.out, testing::ContainsRegex("stacks\nRank 1: is running.*\nRanks 0, 2: wait in barrier"));
}

TEST_F(RealHangs, RankThatStaysInOneFunctionIsNamedButOnlyAsAGuess) {
  expect_finding(snapshot_of(torch_ranks("stays_in_one_function"), 1), "slow-rank possible",
                 {"rank 1", "search_for_a_sample"});
}

TEST_F(RealHangs, RankThatTwoJoinedAsAndRankThatNoneDidAreNamed) {
  expect_finding(snapshot_of(torch_ranks("joins_twice")), "duplicate-rank likely",
                 {"joined as rank 1, and none as rank 0"});
}

TEST_F(RealHangs, TimeoutIsLaidToTheRankThatHeldItUp) {
  const Traced traced = trace(torch_ranks("times_out") + Words{"--variables"});
  expect_finding(traced, "waits-for-file likely",
                 {"rank 2 holds up ranks 0, 1", "shard-17, in read_shard", "timed out"});
  EXPECT_EQ(traced.incident().at("hang").at("timed_out"), true);
  EXPECT_THAT(values_of(traced.incident().at("consequences"), "rank"), testing::IsSupersetOf({"0", "1", "2"}));
}

TEST_F(RealHangs, MpiRanksThatSpinAreToldFromRanksThatWork) {
  expect_finding(snapshot_of_mpi("extra_collective"), "collective-mismatch likely", {"MPI_Barrier", "average_loss"});
  expect_finding(snapshot_of_mpi("both_receive"), "deadlock likely", {"ranks 0, 1 all wait in MPI_Recv", "exchange"});
  const Traced working = snapshot_of_mpi("ping_pong");
  EXPECT_THAT(working.report.at("incidents"), IsEmpty()) << working.out;
}

TEST_F(RealHangs, MpiRankThatTheOtherSpinsForIsSlow) {
  const Traced traced = snapshot_of_mpi("uneven", "2s");
  EXPECT_EQ(traced.incident().at("kind"), "slow") << traced.out;
  EXPECT_EQ(traced.incident().at("rank"), 1);
}

TEST_F(RealHangs, PythonStacksAgreeWithPySpy) {
  const std::string py_spy = from_conda(CACHE_DIR "/py-spy/bin/py-spy", "scripts/install-py-spy");
  const Subprocess job(torch_ranks("raises_then_waits"));
  wait_until_stuck(job);
  const Traced traced = snapshot({"-p", std::to_string(job.pid())}, "0");
  ASSERT_EQ(traced.report.at("living").size(), 4U);
  // py-spy gives a function without its class.
  const auto describe = [](const std::string& function, const Json& file, const Json& line) {
    return function.substr(function.rfind('.') + 1) + " " + file.get<std::string>() + ":" + line.dump();
  };
  for (const Json& process : traced.report.at("living")) {
    std::map<int, Words> ours, theirs;
    for (const Json& thread : process.at("threads")) {
      for (const Json& frame : thread.at("frames")) {
        if (frame.at("kind") == "python")
          ours[thread.at("tid")].push_back(describe(frame.at("function"), frame.at("file"), frame.at("line")));
      }
    }
    for (const Json& thread : Json::parse(run({py_spy, "dump", "--json", "-p", process.at("pid").dump()}).out)) {
      for (const Json& frame : thread.at("frames"))
        theirs[thread.at("os_thread_id")].push_back(describe(frame.at("name"), frame.at("filename"), frame.at("line")));
    }
    EXPECT_THAT(ours, Not(IsEmpty()));
    EXPECT_EQ(ours, theirs);
  }
}

// Each folder of tests/hangs follows a public report. The patterns `says` of its expect.json must match the best
// finding, in any letter case, and those of `never` must not match its id.
Words public_hangs() {
  Words names;
  for (const auto& entry : std::filesystem::directory_iterator(SOURCE_DIR "/tests/hangs")) {
    if (std::filesystem::exists(entry.path() / "expect.json")) names.push_back(entry.path().filename());
  }
  std::ranges::sort(names);
  return names;
}

class PublicHang : public RealHangs, public testing::WithParamInterface<std::string> {};

TEST_P(PublicHang, IsExplained) {
  const std::string job = tests_dir + "/hangs/" + GetParam();
  const Json expected = Json::parse(read_file(job + "/expect.json").value());
  const Traced traced = snapshot_of({"env", "TMPDIR=" + folder(), job + "/run.sh"});
  SCOPED_TRACE(traced.out);
  EXPECT_EQ(traced.incident().at("kind"), expected.at("kind"));
  EXPECT_EQ(traced.incident().at("blame"), expected.at("blame"));
  const Json& best = traced.incident().at("findings").at(0);
  for (const std::string& pattern : expected.value("says", Words{}))
    EXPECT_TRUE(std::regex_search(best.dump(), std::regex(pattern, std::regex::icase))) << pattern;
  for (const std::string& pattern : expected.value("never", Words{}))
    EXPECT_THAT(best.at("id").get<std::string>(), Not(testing::ContainsRegex(pattern)));
}

INSTANTIATE_TEST_SUITE_P(Public, PublicHang, testing::ValuesIn(public_hangs()), [](const auto& each) {
  std::string name = each.param;
  std::ranges::replace(name, '-', '_');
  return name;
});

}  // namespace
}  // namespace tracegpu::test
