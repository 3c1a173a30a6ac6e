#include "cli/ask_agent.h"

#include <fmt/format.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>

#include "agent/requests/ownership.h"
#include "agent/requests/protocol.h"
#include "base/error.h"
#include "base/folder_socket.h"
#include "base/private_file.h"
#include "base/text.h"
#include "examine/console.h"

namespace tracegpu {
namespace {

[[noreturn]] void refuse_snapshot(const std::string& why) { throw Error(ExitStatus::cannot_trace, why); }

SnapshotRequest request_for(const TraceOptions& options) {
  SnapshotRequest request{options.duration.value_or(default_snapshot_time), options.capture.last_words, options.pids,
                          describe_target(options)};
  if (!options.capture.cgroup.empty()) refuse_snapshot("--cgroup needs sudo; without it, use -p PID or --job ID");
  if (request.duration > SnapshotRequest::longest)
    refuse_snapshot(fmt::format("without sudo, -d can be at most {}", format_duration(SnapshotRequest::longest)));
  // A job has processes of the scheduler's too.
  if (!options.job.empty())
    std::erase_if(request.pids, [](Pid pid) { return !PinnedProcess(pid).belongs_to(geteuid()); });
  if (request.pids.empty())
    refuse_snapshot(fmt::format("no process of job {} is yours; another user's job needs sudo", options.job));
  return request;
}

std::string ask_agent(const SnapshotRequest& request, const std::string& store) {
  const Fd agent = connect_in_folder(store, socket_in_store, SOCK_STREAM);
  if (!agent) {
    refuse_snapshot(fmt::format(
        "a snapshot needs root, or an agent on this host, and none answers at {}/{}: run it with sudo, or ask your "
        "administrator to start trace-gpu agent",
        store, socket_in_store));
  }
  const std::string bytes = encode_request(request);
  send(agent.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
  shutdown(agent.get(), SHUT_WR);
  // An agent that refuses at once has not read the request, so its answer is followed by a reset.
  std::string answer;
  std::array<char, 1 << 16> block;
  for (ssize_t size = 0; (size = read(agent.get(), block.data(), block.size())) > 0;) answer.append(block.data(), size);
  if (answer.empty()) refuse_snapshot("the agent ended the snapshot without an answer");
  if (answer[0] != answer_is_recording) refuse_snapshot(answer.substr(1));
  return answer.substr(1);
}

}  // namespace

int run_snapshot_through_agent(const TraceOptions& options, const std::string& store) {
  return report_snapshot(options, [&] { return ask_agent(request_for(options), store); });
}

int report_snapshot(const TraceOptions& options, const std::function<std::string()>& take) {
  const bool exports = options.output.ends_with(".pftrace");
  std::optional<PrivateFile> saved;
  if (!options.output.empty() && !exports) saved.emplace(PrivateFile::replacing(options.output, invoking_user()));
  const std::string recording = take();
  const Fd copy(memfd_create("snapshot", MFD_CLOEXEC));
  if (!write_all(copy.get(), recording) || (saved && !saved->append(recording)))
    throw Error(ExitStatus::failed, "cannot write the recording: " + reason());
  if (saved) saved->commit();
  const std::string path = fmt::format("/proc/self/fd/{}", copy.get());
  if (exports) run_export({.files = {path}, .output = options.output});
  const int status = run_report({.files = {path},
                                 .json = options.json,
                                 .all = options.all,
                                 .json_output = options.json_output,
                                 .fails_on_incident = options.fails_on_incident});
  if (!options.output.empty()) say("saved " + options.output);
  return status;
}

}  // namespace tracegpu
