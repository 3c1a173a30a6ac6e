// The command line: launching a job, bad input, and reading recordings.
#include <fcntl.h>
#include <pty.h>
#include <sys/stat.h>
#include <utmp.h>

#include <csignal>
#include <filesystem>

#include "harness.h"

namespace tracegpu::test {
namespace {

namespace fs = std::filesystem;

class Command : public EndToEnd {
 protected:
  // The build folder may be closed to other users.
  static Words as_nobody(const Words& arguments) {
    fs::copy(trace_gpu, "trace-gpu", fs::copy_options::skip_existing);
    return Words{"setpriv", "--reuid=65534", "--regid=65534", "--clear-groups", "./trace-gpu"} + arguments;
  }

  static void expect_refusal(const Words& command, int status, const std::string& words) {
    const Outcome outcome = run(command);
    EXPECT_EQ(outcome.status, status) << outcome.err;
    EXPECT_THAT(outcome.err, HasSubstr(words));
    EXPECT_EQ(std::ranges::count(outcome.err, '\n'), 1) << outcome.err;
    EXPECT_EQ(outcome.out, "");
  }
};

TEST_F(Command, HealthyJobKeepsItsOutputAndStatusAndLeavesNoFile) {
  const Words job =
      shell("ls /proc/$$/fd; grep -E 'Sig(Blk|Ign)' /proc/self/status; ulimit -n; echo warning >&2; exit 7");
  const Outcome traced = run(Words{trace_gpu, "--"} + job);
  EXPECT_EQ(traced.status, 7);
  EXPECT_EQ(traced.out, run(job).out);
  EXPECT_EQ(traced.err, "warning\n");
  EXPECT_TRUE(fs::is_empty(folder()));
}

TEST_F(Command, SignalsArePassedOn) {
  const auto tracer = launch(shell("trap 'exit 5' USR1; echo ready; while :; do sleep 0.05; done"));
  tracer->wait_for("ready");
  tracer->signal(SIGUSR1);
  EXPECT_EQ(tracer->finish().status, 5);

  const auto terminated = launch({program("many_threads"), "1"});
  terminated->wait_for("ready");
  terminated->signal(SIGTERM);
  const Traced traced = finish(*terminated);
  EXPECT_EQ(traced.status, 128 + SIGTERM);
  EXPECT_EQ(traced.incident().at("sender").at("pid"), getpid());
}

TEST_F(Command, JobHasTheTerminalAndGetsOneCtrlC) {
  int master = -1, slave = -1;
  ASSERT_EQ(openpty(&master, &slave, nullptr, nullptr, nullptr), 0);
  const Fd terminal(master), job_side(slave);
  const std::string script =
      "trap 'echo once >> seen' INT; read line < /dev/tty; echo $line > seen; "
      "until grep -q once seen; do sleep 0.05; done; exec " +
      program("null_write");
  Subprocess tracer(Words{"env", "TERM=xterm", "NO_COLOR=", trace_gpu, "--"} + shell(script),
                    [&] { login_tty(slave); });
  write_all(master, "typed\n");
  wait_until("the job to read its terminal", [] { return read_file("seen") == "typed\n"; });
  write_all(master, "\x03");
  EXPECT_EQ(tracer.finish().status, 139);
  EXPECT_EQ(read_file("seen"), "typed\nonce\n");
  std::string screen(4096, '\0');
  ASSERT_GT(read(master, screen.data(), screen.size()), 0);
  EXPECT_THAT(screen, HasSubstr("\033[1;31mSIGSEGV in null_write"));
}

// The real sudo, with rules that exist only in this test's mount namespace.
TEST_F(Command, UnderSudoTheJobRunsAsItsUserInTheirVirtualenv) {
  write_text("sudoers",
             "Defaults env_reset,use_pty,!fqdn,!pam_acct_mgmt,secure_path=/usr/bin:/bin\nnobody ALL=(ALL) "
             "NOPASSWD:SETENV: ALL\n");
  chmod("sudoers", 0440);
  ASSERT_EQ(run({"/usr/bin/python3", "-m", "venv", "--without-pip", "venv"}).status, 0);
  write_text("job.py",
             "import os, sys\nprint(os.getuid(), sys.prefix, os.environ['KEPT'], os.environ['SET'], "
             "flush=True)\nos.abort()\n");
  const std::string as_user = ". venv/bin/activate; KEPT=kept SET=old sudo SET=new " + trace_gpu + " -- python job.py";
  const Outcome outcome = run(
      {"unshare", "--mount", "sh", "-c",
       R"(mount --bind sudoers /etc/sudoers && exec setpriv --reuid=65534 --regid=65534 --clear-groups bash -c "$0")",
       as_user});
  EXPECT_EQ(outcome.out, "65534 " + folder() + "/venv kept new\n") << outcome.err;
  EXPECT_EQ(outcome.status, 134);
  EXPECT_EQ(run(shell("stat -c '%u %a' python-*.tgpu")).out, "65534 600\n");
}

TEST_F(Command, RecordingHoldsTheRankButNoOtherVariableAndNoSecret) {
  const Traced traced = trace({"env", "SLURM_PROCID=9", "RANK=3", "SLURM_JOB_ID=77", "KEY=open sesame",
                               program("null_write"), "--token=hunter2"});
  EXPECT_EQ(traced.incident().at("rank"), 3);
  EXPECT_EQ(traced.incident().at("job_id"), "77");
  run({"env", "PRIVATE=xyzzy", trace_gpu, "-o", "other.tgpu", "--", program("null_write")});
  const std::string text = run({"zstdcat", "trace.tgpu", "other.tgpu"}).out;
  EXPECT_THAT(text, HasSubstr("--token=***"));
  EXPECT_THAT(text, Not(testing::AnyOf(HasSubstr("hunter2"), HasSubstr("sesame"), HasSubstr("xyzzy"))));
  EXPECT_EQ(run(shell("zstdcat trace.tgpu | jq -r 'select(.event == \"fault\").address'")).out, "0x10\n");
}

TEST_F(Command, ReportNeedsNoPrivilegesAndRepeatsTheLiveOne) {
  const Traced traced = trace({program("fork_with_threads")});
  chmod("trace.tgpu", 0644);
  const Outcome report = run(as_nobody({"report", "trace.tgpu"}));
  EXPECT_EQ(report.status, 0);
  EXPECT_THAT(report.out, testing::StartsWith("SIGSEGV in fork_with_threa"));
  EXPECT_THAT(traced.err, HasSubstr(report.out));
  EXPECT_THAT(run({trace_gpu, "report", "trace.tgpu", "--all"}).out, HasSubstr("bytes at pc"));
}

TEST_F(Command, WhatCannotBeTracedGetsOneClearLine) {
  expect_refusal(as_nobody({"--", "touch", "ran"}), 125, "run it with sudo");
  expect_refusal({trace_gpu, "-p", "4194304"}, 125, "cannot attach to 4194304: no such process");
  expect_refusal({trace_gpu, "--cgroup", "/etc"}, 125, "not a directory of the cgroup v2 hierarchy");
  expect_refusal({trace_gpu, "-o", "missing/x.tgpu", "--", "touch", "ran"}, 125,
                 "cannot write missing/x.tgpu: no such file");
  expect_refusal({trace_gpu, "-o", ".", "--", "touch", "ran"}, 125, "is a directory");
  expect_refusal(
      {"unshare", "--mount", "sh", "-c", "mount -t tmpfs none /sys/kernel/btf && exec $0 -- touch ran", trace_gpu}, 125,
      "no BTF");
  EXPECT_FALSE(fs::exists("ran"));

  Subprocess job({program("many_threads"), "2"});
  job.wait_for("ready");
  const std::string pid = std::to_string(job.pid());
  for (const auto& task : fs::directory_iterator("/proc/" + pid + "/task")) {
    if (task.path().filename() != pid) expect_refusal({trace_gpu, "-p", task.path().filename()}, 125, "use -p " + pid);
  }
}

TEST_F(Command, CommandThatCannotRunLeavesAnOlderRecordingAlone) {
  write_text("old.tgpu", "precious");
  expect_refusal({trace_gpu, "-o", "old.tgpu", "--", "no-such-command"}, 127, "no-such-command: command not found");
  expect_refusal({trace_gpu, "-o", "old.tgpu", "--", "./old.tgpu"}, 126, "permission denied");
  fs::create_symlink("old.tgpu", "link");
  expect_refusal({trace_gpu, "-o", "link", "--", "true"}, 125, "symbolic link");
  EXPECT_EQ(run(shell("ls -A; cat old.tgpu")).out, "link\nold.tgpu\nprecious");
}

TEST_F(Command, MisuseGetsOneClearLine) {
  expect_refusal({trace_gpu}, 2, "name one thing to trace");
  expect_refusal({trace_gpu, "python", "train.py"}, 2, "put -- before it");
  expect_refusal({trace_gpu, "-p", "12x"}, 2, "\"12x\" is not a pid");
  expect_refusal({trace_gpu, "-d", "soon", "--", "true"}, 2, "not a duration");
  expect_refusal({trace_gpu, "--frobnicate"}, 2, "unknown option --frobnicate");
  EXPECT_THAT(run({trace_gpu, "--help"}).out, HasSubstr("Examples:"));
  EXPECT_EQ(run({trace_gpu, "help"}).out, run({trace_gpu, "--help"}).out);
  EXPECT_THAT(run({trace_gpu, "help", "snapshot"}).out, HasSubstr("--job"));
  EXPECT_THAT(run({trace_gpu, "--version"}).out, testing::MatchesRegex("trace-gpu [0-9.]+\n"));
}

TEST_F(Command, BadRecordingGetsOneClearLine) {
  run(shell(
      R"(: > empty; echo hello > text; echo '{"a":1}' | zstd > other; echo '{"trace_gpu_recording":99}' | zstd > newer)"));
  expect_refusal({trace_gpu, "report", "absent"}, 1, "cannot read absent: no such file");
  expect_refusal({trace_gpu, "report", "empty"}, 1, "it is empty");
  expect_refusal({trace_gpu, "report", "text"}, 1, "not a trace-gpu recording");
  expect_refusal({trace_gpu, "report", "other"}, 1, "not a trace-gpu recording");
  expect_refusal({trace_gpu, "report", "newer"}, 1, "use a newer version");

  trace({program("null_write")});
  run(shell("zstdcat trace.tgpu | head -c -20 | zstd > cut"));
  const Outcome cut = run({trace_gpu, "report", "cut"});
  EXPECT_EQ(cut.status, 0);
  EXPECT_THAT(cut.err, HasSubstr("cut is cut short"));
  EXPECT_THAT(cut.out, HasSubstr("SIGSEGV in null_write"));
}

TEST_F(Command, DoctorNamesWhatIsMissing) {
  const Outcome limited = run({trace_gpu, "doctor", "--without", "fentry,mmap-lock"});
  EXPECT_EQ(limited.status, 0);
  EXPECT_THAT(limited.out, testing::ContainsRegex("missing +unmappings"));
  const Outcome unprivileged = run(as_nobody({"doctor"}));
  EXPECT_EQ(unprivileged.status, 125);
  EXPECT_THAT(unprivileged.out, HasSubstr("run it with sudo"));
}

}  // namespace
}  // namespace tracegpu::test
