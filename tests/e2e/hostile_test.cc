// Files that a job, or another user, chose in order to stall the collector or to misuse its privileges.
#include <elf.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>
#include <random>

#include "agent_harness.h"
#include "base/bytes.h"
#include "base/text.h"

namespace tracegpu::test {
namespace {

namespace fs = std::filesystem;

std::string proc_file(int pid, const std::string& name) {
  return read_file("/proc/" + std::to_string(pid) + "/" + name).value_or("");
}

// The first descendant of `pid` that `matches`, or 0.
int find_descendant(int pid, const std::function<bool(int)>& matches) {
  std::istringstream children(run({"pgrep", "-P", std::to_string(pid)}).out);
  for (int child = 0; children >> child;) {
    if (const int found = matches(child) ? child : find_descendant(child, matches)) return found;
  }
  return 0;
}

int wait_for_descendant(const Subprocess& tracer, const std::function<bool(int)>& matches) {
  int found = 0;
  wait_until("a child of trace-gpu", [&] { return (found = find_descendant(tracer.pid(), matches)) != 0; });
  return found;
}

bool is_confined(int pid) {
  const auto filters = [](int of) { return run({"grep", "Seccomp", "/proc/" + std::to_string(of) + "/status"}).out; };
  return proc_file(pid, "comm") == "trace-gpu\n" && filters(pid) != filters(getpid());
}

void expect_no_privileges(int pid) {
  const std::string status = proc_file(pid, "status");
  EXPECT_THAT(status, HasSubstr("Uid:\t65534\t65534\t65534\t65534\n"));
  EXPECT_THAT(status, HasSubstr("CapPrm:\t0000000000000000\n"));
  EXPECT_THAT(status, HasSubstr("NoNewPrivs:\t1\n"));
  EXPECT_THAT(proc_file(pid, "limits"), testing::ContainsRegex("Max data size +[0-9]"));
  EXPECT_EQ(proc_file(pid, "oom_score_adj"), "1000\n");
  EXPECT_THAT(proc_file(pid, "maps"), Not(HasSubstr("bpf-map")));
}

void expect_offset_only(const Json& thread, const std::string& why) {
  const Json& frame = thread.at("frames").at(0);
  EXPECT_EQ(frame.at("function"), nullptr);
  EXPECT_THAT(frame.at("note").get<std::string>(), HasSubstr(why));
  EXPECT_THAT(run({"addr2line", "-f", "-e", program("null_write"), frame.at("offset")}).out, HasSubstr("null_write.c"));
}

class Hostile : public EndToEnd {
 protected:
  // A copy of null_write, for whose debug file libdw will wait for ever.
  static void make_app_with_a_fifo_for_debug_info() {
    const std::string script = "objcopy --only-keep-debug " + program("null_write") + " app.debug && objcopy -g " +
                               "--add-gnu-debuglink=app.debug " + program("null_write") + " app";
    ASSERT_EQ(run(shell(script + " && rm app.debug && mkfifo app.debug")).status, 0);
  }

  // The collector is stopped meanwhile, so it finds the job's files as the script has left them.
  static Traced trace_afterwards(const Words& prefix, const std::string& script) {
    Subprocess job(prefix + shell("echo ready; read x; " + script + "; true"));
    job.wait_for("ready");
    const auto tracer = attach(job);
    tracer->signal(SIGSTOP);
    job.type("\n");
    job.finish();
    tracer->signal(SIGCONT);
    return finish(*tracer);
  }
};

// A FUSE filesystem that serves null_write to the job, and leaves trace-gpu waiting at one step.
class HangingMount {
 public:
  explicit HangingMount(const std::string& step) {
    fs::create_directory("mnt");
    server_.emplace(Words{"unshare", "--mount", program("hanging_mount"), program("null_write"), "mnt", step});
    server_->wait_for("mounted");
  }
  Words entering() const { return {"nsenter", "--mount", "--wd", "--target", std::to_string(server_->pid())}; }
  void wait_for_a_hang() const { server_->wait_for("left hanging"); }

 private:
  std::optional<Subprocess> server_;
};

TEST_F(Hostile, HungMountCostsOnlyItsOwnFiles) {
  for (const char* step : {"open", "read", "flush"}) {
    SCOPED_TRACE(step);
    const HangingMount mount(step);
    const auto tracer =
        launch(mount.entering() + Words{program("maps_as_code"), "mnt/libcuda.so.1", "mnt/libpython3.11.so", "mnt/a"});
    mount.wait_for_a_hang();
    tracer->type("x");
    const Traced traced = finish(*tracer);
    EXPECT_EQ(traced.status, 139);
    EXPECT_TRUE(has_frames(traced.crashed_thread(), {"write_to", "main", "__libc_start_main"}));
  }
}

// The path that the job opens lies in a page of the mount, so whoever reads it hangs too.
TEST_F(Hostile, JobOnAHungMountCannotBlockASnapshot) {
  // The job cannot die until the mount has gone, so it must outlive that.
  std::optional<Subprocess> job;
  const HangingMount mount("read");
  fs::create_symlink("/usr/bin/python3", "trace-gpu-job");
  const std::string script =
      "import ctypes, mmap; file = open('mnt/a', 'rb'); page = mmap.mmap(file.fileno(), 0, mmap.MAP_PRIVATE); "
      "ctypes.CDLL(None).open(ctypes.byref(ctypes.c_char.from_buffer(page)), 0)";
  job.emplace(mount.entering() + Words{"./trace-gpu-job", "-c", script});
  mount.wait_for_a_hang();
  const Outcome looked = run({trace_gpu, "snapshot", "-d", "400ms", "-p", std::to_string(job->pid())});
  EXPECT_EQ(looked.status, 0) << looked.err;
  EXPECT_THAT(looked.out, says("waits in openat"));
  EXPECT_THAT(looked.out, says("its memory did not answer"));
}

TEST_F(Hostile, CrashInAFileOnAHungMountHasItsOffset) {
  const HangingMount mount("read");
  const Traced traced = trace(mount.entering() + shell("mnt/app; true"));
  expect_offset_only(traced.crashed_thread(), "no names: ");
}

TEST_F(Hostile, OneUsersHungMountsCostAnotherUserNothing) {
  const Cgroup cgroup;
  const Agent agent({"--cgroup", cgroup.path()});
  const Subprocess servers(Words{"unshare", "--mount"} +
                           shell("for i in $(seq 40); do mkdir m$i; " + program("hanging_mount") + " " +
                                 program("null_write") + " m$i open & until [ -e m$i/a ]; do :; done; done; " +
                                 "mkdir own; mount -t tmpfs none own; cp " + program("flood") +
                                 " own; echo all; wait"));
  servers.wait_for("all");
  const auto job_of = [&](int uid, const Words& command) {
    return cgroup.entering(Words{"nsenter", "--mount", "--wd", "--target", std::to_string(servers.pid())} +
                           as_user(uid, command));
  };
  const Subprocess hostile(job_of(1000, shell("exec " + public_copy(program("maps_as_code")) + " $(seq -f m%g/a 40)")));
  hostile.wait_for("ready");
  servers.wait_for("left hanging");
  const Subprocess other(job_of(1001, {"own/flood", "0"}));
  other.wait_for("ready");
  // This crash is reported only once the agent has met all that came before it.
  run(cgroup.entering({program("null_write")}));
  agent.incidents(1);
  other.type("\n");
  EXPECT_TRUE(
      has_frames(reported({agent.incidents(2).back().at("pid").dump()}).at("threads").at(0), {"write_to", "main"}));
}

TEST_F(Hostile, AgentGivesUpOnAUsersSlowFilesWhileAnotherUserWaits) {
  make_app_with_a_fifo_for_debug_info();
  const Cgroup cgroup;
  Agent agent({"--cgroup", cgroup.path()});
  run(cgroup.entering(as_user(1000, {folder() + "/app"})));
  wait_for_descendant(agent.process(), [](int pid) { return proc_file(pid, "wchan") == "wait_for_partner"; });
  run(cgroup.entering(as_user(1001, {public_copy(program("null_call"))})));
  const std::vector<Json> log = agent.incidents(2);
  EXPECT_THAT(reported({log[0].at("pid").dump()}).at("threads").at(0).at("stack_cut"), HasSubstr("ran out of time"));
  EXPECT_TRUE(has_frames(reported({log[1].at("pid").dump()}).at("threads").at(0), {"notify", "main"}));
}

TEST_F(Hostile, PathThatHangsDoesNotHideTheNextCrash) {
  const HangingMount mount("lookup");
  const Traced traced = trace_afterwards(mount.entering(), "mnt/app; " + program("null_call"));
  mount.wait_for_a_hang();
  const Json& incidents = traced.report.at("incidents");
  ASSERT_EQ(incidents.size(), 2U);
  expect_offset_only(incidents.at(0).at("threads").at(0), "did not answer");
  EXPECT_TRUE(has_frames(incidents.at(1).at("threads").at(0), {"notify", "main"}));
}

TEST_F(Hostile, SymlinkOrDeviceAtAMappedPathIsNotRead) {
  fs::create_directory("private");
  fs::copy(program("null_write"), "private/app");
  chmod("private", 0700);
  for (const char* change :
       {"ln -sf ../private/app job/app", "rm -r job; ln -s private job",
        "rm job/app; cp -p private/app job/app; chmod 600 job/app", "rm job/app; mknod job/app c 1 5"}) {
    SCOPED_TRACE(change);
    const std::string script = "rm -rf job; mkdir job; cp " + program("null_write") + " job/app; job/app; ";
    expect_offset_only(trace_afterwards({}, script + change).crashed_thread(), "no names: ");
  }
}

TEST_F(Hostile, FilesAreParsedWithNoPrivilegesAndByANewChildIfThatDies) {
  const auto tracer =
      launch(shell("echo ready; read x; exec /usr/bin/python3 -c 'input(\"python\"); import os; os.abort()'"), {"-v"});
  tracer->wait_for("ready");
  const int parser = wait_for_descendant(*tracer, is_confined);
  expect_no_privileges(parser);
  kill(parser, SIGKILL);
  wait_until("the parser to die", [&] { return proc_file(parser, "cmdline").empty(); });
  tracer->type("\n");
  wait_until("the interpreter to be found",
             [] { return run(shell("zstdcat trace.tgpu | grep -q '\"event\":\"python\"'")).status == 0; });
  tracer->type("\n");
  EXPECT_TRUE(has_frames(finish(*tracer).crashed_thread(), {"abort", "<module>"}));
}

TEST_F(Hostile, IncidentIsSavedWithOffsetsWhenTheUnwinderDies) {
  make_app_with_a_fifo_for_debug_info();
  const auto tracer = launch(shell("./app; " + program("null_call")));
  const int unwinder = wait_for_descendant(
      *tracer, [](int pid) { return is_confined(pid) && proc_file(pid, "syscall").starts_with("257 "); });
  expect_no_privileges(unwinder);
  kill(unwinder, SIGKILL);
  const Json incidents = finish(*tracer).report.at("incidents");
  expect_offset_only(incidents.at(0).at("threads").at(0), "the unwinder died");
  EXPECT_TRUE(has_frames(incidents.at(1).at("threads").at(0), {"notify", "main"}));
}

TEST_F(Hostile, FifoInPlaceOfADebugFileIsGivenUpOn) {
  make_app_with_a_fifo_for_debug_info();
  expect_offset_only(trace({"./app"}).crashed_thread(), "did not answer");
}

// The loader reads none of what is damaged: the symbols, the DWARF and the section headers.
TEST_F(Hostile, DamagedDebugInfoLosesNoIncident) {
  constexpr int copies = 30;
  const std::string sound = read_file(program("null_write")).value();
  const auto header = read_at<Elf64_Ehdr>(sound, 0).value();
  std::size_t loaded = 0;
  for (int i = 0; i < header.e_phnum; i++) {
    const auto segment = read_at<Elf64_Phdr>(sound, header.e_phoff + i * sizeof(Elf64_Phdr)).value();
    loaded = std::max(loaded, segment.p_offset + segment.p_filesz);
  }
  for (int seed = 0; seed < copies; seed++) {
    std::mt19937 random(seed);
    std::string bytes = sound;
    for (int i = 0; i < 10 * seed; i++)
      bytes[loaded + random() % (bytes.size() - loaded)] = static_cast<char>(random());
    write_text("app" + std::to_string(seed), bytes);
  }
  const Traced traced = trace(shell("chmod +x app*; for app in app*; do ./$app; done"));
  EXPECT_EQ(values_of(traced.report.at("incidents"), "address"), Words(copies, "0x10"));
  for (const Json& incident : traced.report.at("incidents"))
    EXPECT_NE(incident.at("threads").at(0).at("frames").at(0).at("offset"), nullptr);
}

TEST_F(Hostile, WhatIsPlantedAtARecordingsNameIsLeftAlone) {
  write_text("precious", "kept");
  const std::string plant =
      "ln -s precious null_write-$$.tgpu; mkfifo null_write-$$-2.tgpu; ln precious null_write-$$-3.tgpu";
  const Outcome outcome = run(Words{trace_gpu, "--"} + shell(plant + "; exec " + program("null_write")));
  EXPECT_THAT(outcome.err, testing::ContainsRegex("Saved null_write-[0-9]+-4.tgpu"));
  fs::create_hard_link("precious", "trace.tgpu");
  EXPECT_EQ(trace({program("null_write")}).incident().at("address"), "0x10");
  EXPECT_EQ(read_file("precious"), "kept");
}

// Once the window has moved on, the JSON report is read back from the recording.
TEST_F(Hostile, RecordingThatIsSwappedIsNotReadBack) {
  trace({program("null_call")});
  fs::rename("trace.tgpu", "private.tgpu");
  const std::string swap = "until ln trace.tgpu own.tgpu; do :; done 2>/dev/null; ln -sf private.tgpu trace.tgpu; ";
  const auto tracer = launch(shell(swap + "exec " + program("flood") + " 3000"), {"--window", "64K", "--json"});
  tracer->type("x");
  const std::string report = tracer->finish().err;
  EXPECT_THAT(report, HasSubstr("sleep_for_ever"));
  EXPECT_THAT(report, Not(HasSubstr("null_call")));
}

TEST_F(Hostile, KilledExportLeavesNoFile) {
  ASSERT_EQ(run(shell("mkdir out && mkfifo input.tgpu")).status, 0);
  if (!Fd(open("out", O_TMPFILE | O_WRONLY, 0600))) GTEST_SKIP() << "this filesystem has no O_TMPFILE";
  Subprocess exporting({trace_gpu, "export", "input.tgpu", "-o", "out/job.pftrace"});
  Fd input;
  wait_until("the export to read",
             [&] { return static_cast<bool>(input = open_file("input.tgpu", O_WRONLY | O_NONBLOCK)); });
  exporting.signal(SIGKILL);
  EXPECT_EQ(exporting.finish().status, 128 + SIGKILL);
  EXPECT_TRUE(fs::is_empty("out"));
}

TEST_F(Hostile, AnotherUsersFifoGetsNoRecording) {
  ASSERT_EQ(run(shell("mkfifo out && chown 65534 out")).status, 0);
  const Fd listener = open_file("out", O_RDONLY | O_NONBLOCK);
  const Outcome outcome = run({trace_gpu, "-o", "out", "--", "true"});
  EXPECT_EQ(outcome.status, 125);
  EXPECT_THAT(outcome.err, HasSubstr("belongs to another user"));
  EXPECT_EQ(read_to_end(listener.get()), "");
}

// Each file is a few kilobytes, and holds far more than the cap allows.
TEST_F(Hostile, RecordingPastItsLimitsIsRefusedUnderAMemoryCap) {
  const std::string header = R"(echo '{"trace_gpu_recording":1}' | zstd; )";
  const std::string endless =
      "head -c 64M /dev/zero | tr '\\0' ' ' | zstd > part; for i in $(seq 100); do cat part; done";
  const auto report_on = [](const std::string& script) {
    run(shell("{ " + script + "; } > bad.tgpu"));
    return run({"prlimit", "--as=400000000", trace_gpu, "report", "bad.tgpu"});
  };
  EXPECT_THAT(report_on(endless).err, HasSubstr("not a trace-gpu recording"));
  EXPECT_THAT(report_on(header + endless).err, HasSubstr("longer than 64 MiB"));
  EXPECT_THAT(report_on(header + "{ head -c 60M /dev/zero | tr '\\0' '['; echo; } | zstd").err,
              HasSubstr("nested more than 32 deep"));
  EXPECT_THAT(report_on(header + "echo | zstd --long=31").err, says("is damaged after line 1"));
}

}  // namespace
}  // namespace tracegpu::test
