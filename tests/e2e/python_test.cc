// Python stacks, compared with what faulthandler prints for the same crash.
#include <csignal>
#include <filesystem>
#include <regex>

#include "base/text.h"
#include "harness.h"

namespace tracegpu::test {
namespace {

std::string prefix_of(const std::string& version) {
  return from_conda(std::filesystem::path(PYTHONS_DIR "/" + version).lexically_normal(), "scripts/install-pythons");
}
std::string python(const std::string& version) { return prefix_of(version) + "/bin/python"; }
std::string script(const std::string& name) { return tests_dir + "/python/" + name + ".py"; }

// As faulthandler writes it.
std::string escaped(const std::string& text) {
  const std::string json = Json(text).dump(-1, ' ', true);
  std::string ascii = std::regex_replace(json.substr(1, json.size() - 2), std::regex(R"(\\u00(..))"), R"(\x$1)");
  return std::regex_replace(ascii, std::regex(R"(\\ud840\\udc00)"), R"(\U00020000)");
}

Words python_frames(const Json& holder) {
  Words lines;
  for (const Json& frame : holder.at("frames")) {
    if (frame.at("kind") != "python") continue;
    if (frame.at("function") == nullptr || frame.at("file") == nullptr) {
      lines.push_back("gap: " + frame.at("note").get<std::string>());
      continue;
    }
    const std::string name = frame.at("function");
    lines.push_back("File \"" + escaped(frame.at("file")) + "\", line " + frame.at("line").dump() + " in " +
                    escaped(name.substr(name.rfind('.') + 1)));
  }
  return lines;
}

std::vector<Words> faulthandler_stacks(const std::string& output) {
  std::vector<Words> stacks;
  for (const std::string_view line : split(output, '\n')) {
    if (line.find("hread 0x") != std::string_view::npos) stacks.emplace_back();
    // From 3.13 it shows the interpreter's own frame under a constructor.
    if (line.starts_with("  File ") && !line.starts_with("  File \"__init__\""))
      stacks.back().emplace_back(line.substr(2));
  }
  return stacks;
}

class Python : public EndToEnd {
 protected:
  static void expect_agreement_with_faulthandler(const Words& interpreter) {
    const Traced traced = trace_python(interpreter + Words{script("every_kind_of_frame")});
    std::vector<Words> ours;
    for (const Json& thread : traced.incident().at("threads")) ours.push_back(python_frames(thread));
    ASSERT_EQ(ours.size(), 6U);
    EXPECT_THAT(ours, testing::UnorderedElementsAreArray(faulthandler_stacks(traced.out)));
    EXPECT_TRUE(has_frames(traced.crashed_thread(),
                           {"ffi_call", "compare", "_PyEval_EvalFrameDefault", "qsort", "crash_in_callback", "<module>",
                            "_PyEval_EvalFrameDefault", "__libc_start_main"}));
    const bool qualified =
        traced.incident().at("python").at("version") != "3.9" && traced.incident().at("python").at("version") != "3.10";
    const Json& sorting = thread_in(traced.incident(), "rank");
    EXPECT_THAT(functions(sorting), Contains(qualified ? "Model.rank" : "rank"));
    EXPECT_TRUE(has_frames(sorting.at("creator"), {"start", "<module>"}));
    EXPECT_NO_THROW(thread_in(traced.incident(), "étape_训练_𠀀"));
  }

  static Traced hard_case(const std::string& version, const std::string& name) {
    Subprocess job({python(version), script("hard_cases"), name});
    job.wait_for("ready");
    const auto tracer = attach(job);
    job.type("\n");
    return finish(*tracer);
  }
};

class PythonVersion : public Python, public testing::WithParamInterface<const char*> {};

TEST_P(PythonVersion, AgreesWithFaulthandler) { expect_agreement_with_faulthandler({python(GetParam())}); }

TEST_P(PythonVersion, SaysWhoHoldsTheGilAndWhatTheInterpreterWasDoing) {
  const Traced gil = hard_case(GetParam(), "with_a_thread_waiting_for_the_gil");
  EXPECT_THAT(values_of(gil.incident().at("threads"), "gil"), ElementsAre("holds", "waits"));
  EXPECT_EQ(gil.incident().at("python").at("collecting"), false);
  EXPECT_EQ(gil.incident().at("python").at("finalizing"), false);
  EXPECT_THAT(gil.out, says("crashed, holds the GIL"));
  EXPECT_THAT(hard_case(GetParam(), "collecting").out, says("Python was collecting garbage"));
  EXPECT_THAT(hard_case(GetParam(), "finalizing").out, says("Python was shutting down"));
}

INSTANTIATE_TEST_SUITE_P(Each, PythonVersion, testing::Values("3.9", "3.10", "3.11", "3.12", "3.13", "3.14", "3.15"));

TEST_F(Python, DebiansStrippedInterpreterInAVirtualenvAndAContainer) {
  ASSERT_EQ(run({"/usr/bin/python3", "-m", "venv", "--without-pip", "venv"}).status, 0);
  expect_agreement_with_faulthandler(
      {"unshare", "--mount", "--pid", "--fork", "--mount-proc", "sh", "-c", R"("$@"; true)", "sh", "venv/bin/python"});
}

TEST_F(Python, InterpreterInASharedLibrary) {
  const std::string lib = prefix_of("3.12") + "/lib";
  ASSERT_EQ(
      run({"cc", tests_dir + "/python/embedded.c", lib + "/libpython3.12.so", "-Wl,-rpath," + lib, "-o", "app"}).status,
      0);
  expect_agreement_with_faulthandler({"env", "PYTHONHOME=" + prefix_of("3.12"), "./app"});
}

TEST_F(Python, ForkedWorkerHasItsStackAndTheLineThatForkedIt) {
  const Traced traced = hard_case("3.13", "forked");
  EXPECT_TRUE(has_frames(traced.crashed_thread(), {"crash", "forked", "<module>"}));
  EXPECT_THAT(traced.out, testing::ContainsRegex("forked [0-9]+ from forked \\(hard_cases.py:"));
}

TEST_F(Python, DeepStackIsCutAndSaysSo) {
  const Words frames = python_frames(hard_case("3.12", "deep").crashed_thread());
  EXPECT_GT(frames.size(), 1000U);
  EXPECT_THAT(frames.back(), HasSubstr("the Python stack is cut"));
}

TEST_F(Python, CorruptFrameGivesAMarkedGap) {
  EXPECT_THAT(python_frames(hard_case("3.9", "corrupt").crashed_thread()),
              ElementsAre(HasSubstr("crash"), HasSubstr("corrupt"), HasSubstr("cycle")));
  EXPECT_THAT(python_frames(hard_case("3.9", "dangling").crashed_thread()),
              ElementsAre(HasSubstr("crash"), HasSubstr("corrupt"), HasSubstr("could not be read")));
}

TEST_F(Python, UnknownInterpreterGivesTheNativeStackAndWhy) {
  const Traced traced = hard_case("3.8", "crash");
  EXPECT_THAT(python_frames(traced.crashed_thread()), IsEmpty());
  EXPECT_TRUE(has_frames(traced.crashed_thread(), {"strlen", "_PyEval_EvalFrameDefault"}));
  EXPECT_THAT(traced.out, HasSubstr("trace-gpu reads 3.9 to 3.15"));
}

class FreeThreaded : public PythonVersion {};

TEST_P(FreeThreaded, HasEveryThreadsStackInACrashAndInASnapshot) {
  const std::string source = R"(import ctypes, os, sys, threading
def wait_for_data():
    print("ready", flush=True)
    sys.stdin.readline()
    ctypes.string_at(8)
loader = threading.Thread(target=wait_for_data)
loader.start()
loader.join())";
  write_text("job.py", source);
  Subprocess job({python(GetParam()), "job.py"});
  job.wait_for("ready");
  EXPECT_THAT(run({trace_gpu, "snapshot", "-d", "0", "-p", std::to_string(job.pid())}).out,
              testing::AllOf(HasSubstr("job.py:4"), HasSubstr("job.py:8")));
  const auto tracer = attach(job);
  job.type("\n");
  const Traced traced = finish(*tracer);
  EXPECT_EQ(traced.incident().at("python").at("version"), GetParam());
  EXPECT_THAT(traced.out, testing::AllOf(HasSubstr("job.py:5"), HasSubstr("job.py:8"), Not(HasSubstr("GIL"))));
}

INSTANTIATE_TEST_SUITE_P(Each, FreeThreaded, testing::Values("3.13t", "3.14t"));

TEST_F(Python, UseAfterUnmapNamesTheLineThatFreedTheMemory) {
  write_text("job.py", R"(import ctypes, mmap
shard = mmap.mmap(-1, 1 << 16)
address = ctypes.addressof(ctypes.c_char.from_buffer(shard))
shard.close()
ctypes.string_at(address, 8))");
  EXPECT_THAT(trace({"/usr/bin/python3", "job.py"}).incident().at("findings").at(0).dump(),
              testing::AllOf(HasSubstr("use-after-unmap"), HasSubstr("job.py:4"), HasSubstr("job.py:5")));
}

TEST_F(Python, ScriptThatCrashesAtOnceHasItsLine) {
  const Traced traced = trace({python("3.12"), "-c", "import os\nos.abort()"});
  EXPECT_THAT(python_frames(traced.crashed_thread()), ElementsAre("File \"<string>\", line 2 in <module>"));
}

TEST_F(Python, SaysSoWhenTheCrashCameBeforeTheCollector) {
  Subprocess job(shell("echo ready; read x; exec " + python("3.12") + " -c 'import os; os.abort()'"));
  job.wait_for("ready");
  const auto tracer = attach(job);
  tracer->signal(SIGSTOP);
  job.type("\n");
  job.finish();
  tracer->signal(SIGCONT);
  EXPECT_THAT(finish(*tracer).out, says("no Python frames, because the process failed before"));
}

}  // namespace
}  // namespace tracegpu::test
