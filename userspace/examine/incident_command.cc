#include "examine/incident_command.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <thread>

#include "base/error.h"
#include "base/handles.h"
#include "base/text.h"
#include "examine/console.h"
#include "incidents/job/ranks.h"
#include "render/json/report.h"
#include "timeline/labels.h"
#include "timeline/signals.h"

namespace tracegpu {
namespace {

constexpr std::size_t most_waiting_commands = 16;  // for each of the queues

// Other threads may hold any lock of the C library, so this makes only system calls.
[[noreturn]] void become_command(char* const* arguments, char* const* environment, int input, const User& user) {
  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, nullptr);
  static_cast<void>(signal(SIGPIPE, SIG_DFL));
  const bool is_user = !user.through_sudo || (syscall(SYS_setgroups, user.groups.size(), user.groups.data()) == 0 &&
                                              syscall(SYS_setgid, user.gid) == 0 && syscall(SYS_setuid, user.uid) == 0);
  // Our stdout is a report or a log that a program reads.
  if (is_user && setsid() > 0 && dup2(input, STDIN_FILENO) >= 0 && dup2(STDERR_FILENO, STDOUT_FILENO) >= 0) {
    // Not every library marks its sockets to be closed at an exec.
    syscall(SYS_close_range, STDERR_FILENO + 1, ~0U, 0);
    execve("/bin/sh", arguments, environment);
  }
  _exit(number(ExitStatus::cannot_execute));
}

IncidentCommand::Variables variables_of(const Incident& incident) {
  const Program& program = incident.process->program;
  const Labels labels = labels_of(program);
  return {{"JOB", !labels.slurm_job.empty() ? labels.slurm_job
                  : !labels.pod_uid.empty() ? labels.pod_uid
                                            : program.job_id},
          {"PID", fmt::format("{}", incident.process->pid())},
          {"KIND", std::string(incident.kind_name())},
          {"BLAME", std::string(blame_name(incident.blame))},
          {"BLAMED_HOST", incident.blamed_host},
          {"ACTION", std::string(action_name(incident.action))},
          {"ROOT", std::string(root_name(incident.root))}};
}

}  // namespace

std::array<Setting, 2> settings_of(CommandOptions& options) {
  return {{
      {"on-incident", "COMMAND", "Run this shell command for each incident, with the JSON report on stdin",
       [&options](const std::string& value) -> Wanted {
         options.command = value;
         return {};
       }},
      {"on-incident-limit", "TIME", "Kill that command after this long (default 1 min)",
       [&options](const std::string& value) -> Wanted {
         options.limit = parse_duration(value).value_or(Duration{});
         return options.limit <= Duration{} ? "a duration such as 30s or 5m" : "";
       }},
  }};
}

IncidentCommand::IncidentCommand(CommandOptions options, User user, std::vector<std::string> environment)
    : options_(std::move(options)), user_(std::move(user)), environment_(std::move(environment)) {
  if (!environment_.empty()) return;
  if (user_.through_sudo) environment_ = {"HOME=" + user_.home, "USER=" + user_.name, "LOGNAME=" + user_.name};
  for (char** each = environ; *each != nullptr; each++) {
    if (!user_.through_sudo || !starts_with_any(*each, {"HOME=", "USER=", "LOGNAME="}))
      environment_.emplace_back(*each);
  }
}

bool IncidentCommand::has_room() const {
  return std::ranges::any_of(queues_,
                             [](const WorkQueue& queue) { return queue.waiting_cost() < most_waiting_commands; });
}

bool IncidentCommand::post(const Timeline& timeline, const Incident& incident) {
  return has_room() && post(json_report({{&timeline, {incident}}}), variables_of(incident));
}

bool IncidentCommand::post(std::string report, const Variables& variables) {
  if (!has_room()) return false;
  std::vector<std::string> environment = environment_;
  for (const auto& [name, value] : variables)
    environment.push_back(fmt::format("TRACE_GPU_{}={}", name, printable(value)));
  std::ranges::min_element(queues_, {}, [](const WorkQueue& queue) {
    return std::pair(!queue.idle(), queue.waiting_cost());
  })->post([this, report = std::move(report), environment = std::move(environment)] { run(report, environment); });
  return true;
}

void IncidentCommand::run(const std::string& report, const std::vector<std::string>& environment) const {
  if (Clock::now() >= deadline_.load())
    return say("--on-incident: the command was not run, because trace-gpu is stopping");
  const std::vector<std::string> words{"sh", "-c", options_.command};
  const std::vector<char*> arguments = pointers_to(words), variables = pointers_to(environment);
  // A file, unlike a pipe, holds up nobody if the command does not read it.
  const Fd input(memfd_create("report", MFD_CLOEXEC));
  const pid_t child = input && write_all(input.get(), report) && lseek(input.get(), 0, SEEK_SET) == 0 ? fork() : -1;
  if (child == 0) become_command(arguments.data(), variables.data(), input.get(), user_);
  if (child < 0) return say("--on-incident: cannot run the command: " + reason());
  const Time began = Clock::now();
  int status = 0;
  while (waitpid(child, &status, WNOHANG) == 0) {
    if (Clock::now() < std::min(began + options_.limit, deadline_.load())) {
      std::this_thread::sleep_for(std::chrono::milliseconds(10));
      continue;
    }
    kill(-child, SIGKILL);
    // One that waits on a hung mount does not die.
    std::thread([child] { waitpid(child, nullptr, 0); }).detach();
    return say(fmt::format("--on-incident: the command was killed after {}", format_duration(Clock::now() - began)));
  }
  if (status != 0) say("--on-incident: the command ended with " + describe_exit({.wait_status = status}));
}

}  // namespace tracegpu
