// Names for code whose file is in a container, replaced or gone.
#include <csignal>
#include <filesystem>

#include "harness.h"

namespace tracegpu::test {
namespace {

using Files = EndToEnd;

std::string build_id_of(const std::string& path) {
  return run(shell("readelf -n " + path + " | sed -n 's/.*Build ID: //p' | tr -d '\\n'")).out;
}

TEST_F(Files, JobInNamespacesThatAreGoneByReportTimeHasItsNames) {
  const std::string inside =
      "mount -t tmpfs own mnt && cp " + program("null_write") + " mnt/app && echo ready && read x && mnt/app; true";
  std::filesystem::create_directory("mnt");
  const auto tracer = launch(Words{"unshare", "--mount", "--pid", "--fork"} + shell(inside), {"-v"});
  tracer->wait_for("executed cp");
  tracer->type("\n");
  const Traced traced = finish(*tracer);
  EXPECT_TRUE(has_frames(traced.crashed_thread(), {"update", "main"}));
  EXPECT_LT(traced.incident().at("container_pid"), 10);
}

TEST_F(Files, CollectorInAPidNamespaceUsesThatNamespacesPids) {
  Subprocess tracer({"unshare", "--pid", "--fork", "--mount-proc", trace_gpu, "-o", "trace.tgpu", "--",
                     program("fork_with_threads")});
  const Traced traced = finish(tracer);
  EXPECT_LT(traced.incident().at("pid"), 20);
  EXPECT_TRUE(has_frames(traced.crashed_thread(), {"spawn_worker", "main"}));
}

TEST_F(Files, BinaryReplacedWhileItRunsKeepsItsOwnNames) {
  std::filesystem::copy(program("many_threads"), "app");
  Subprocess job({"./app", "1"});
  job.wait_for("ready");
  std::filesystem::remove("app");
  std::filesystem::copy(program("flood"), "app");
  const auto tracer = attach(job);
  job.type("x");
  const Traced traced = finish(*tracer);
  EXPECT_EQ(traced.crashed_thread().at("frames").at(1).at("file"), tests_dir + "/programs/many_threads.c");
}

// The collector is stopped, so the file has changed before it can be opened.
TEST_F(Files, FileThatCannotBeHadGivesItsBuildIdAndOffsetAndNoName) {
  const std::string other = program("flood");
  for (const std::string& change :
       Words{"rm app", "cp " + other + " app", "rm app; cp -p " + other + " app", "rm app; mkfifo app"}) {
    SCOPED_TRACE(change);
    Subprocess job(shell("rm -f app; cp " + program("null_write") + " app; echo ready; read x; ./app; " + change));
    job.wait_for("ready");
    const auto tracer = attach(job);
    tracer->signal(SIGSTOP);
    job.type("\n");
    job.finish();
    tracer->signal(SIGCONT);
    const Traced traced = finish(*tracer);
    const Json& frame = traced.crashed_thread().at("frames").at(0);
    EXPECT_EQ(frame.at("function"), nullptr);
    EXPECT_EQ(frame.at("build_id"), build_id_of(program("null_write")));
    EXPECT_THAT(frame.at("note").get<std::string>(), HasSubstr("no names: "));
    EXPECT_THAT(run({"addr2line", "-e", program("null_write"), frame.at("offset")}).out, HasSubstr("null_write.c:4"));
  }
}

TEST_F(Files, StrippedCodeBorrowsNoName) {
  ASSERT_EQ(run({"strip", "-o", "app", program("null_write")}).status, 0);
  const Traced traced = trace({"./app"});
  const Words names = functions(traced.crashed_thread());
  EXPECT_THAT(Words(names.begin(), names.begin() + 2), ElementsAre("", ""));
  EXPECT_TRUE(has_frames(traced.crashed_thread(), {"__libc_start_main"}));
}

TEST_F(Files, ProgramWithNoBuildIdIsFoundAgainOnceItsProcessHasGone) {
  ASSERT_EQ(run({"objcopy", "--remove-section", ".note.gnu.build-id", "/bin/sleep", "nap"}).status, 0);
  const Traced traced = trace({"timeout", "1.5", "./nap", "60"});
  EXPECT_THAT(values_of(traced.incident().at("threads").at(0).at("frames"), "function"),
              testing::Contains("__libc_start_main"));
}

}  // namespace
}  // namespace tracegpu::test
