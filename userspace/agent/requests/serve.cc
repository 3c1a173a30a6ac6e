#include "agent/requests/serve.h"

#include <fmt/core.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <set>

#include "agent/requests/ownership.h"
#include "agent/requests/protocol.h"
#include "base/error.h"
#include "examine/examination.h"
#include "examine/own_process.h"
#include "examine/watch/last_looks.h"
#include "recording/writer.h"
#include "stacks/sandbox.h"
#include "version.h"

namespace tracegpu {
namespace {

using namespace std::chrono_literals;

constexpr unsigned seconds_to_ask = 5, seconds_to_serve = 300, seconds_to_take_the_answer = 20;

SnapshotRequest read_request(int client) {
  std::string bytes(SnapshotRequest::most_bytes + 1, '\0');
  bytes.resize(std::max<ssize_t>(recv(client, bytes.data(), bytes.size(), MSG_WAITALL), 0));
  auto request = decode_request(bytes);
  if (!request) throw Error(ExitStatus::usage, "the agent cannot read this request; is it of another version?");
  return std::move(*request);
}

void require_same_pids(const ucred& peer) {
  struct stat ours {
  }, theirs{};
  if (stat(fmt::format("/proc/{}/ns/pid", peer.pid).c_str(), &theirs) != 0 || stat("/proc/self/ns/pid", &ours) != 0 ||
      ours.st_ino != theirs.st_ino)
    throw Error(ExitStatus::usage,
                "pids mean other processes to the agent than to you: ask from outside the container");
}

// The hooks follow every descendant, whoever's it is. So a process is pinned and checked before any look at it, is
// checked again after the last, and must not have run another program in between. Nothing of any other is kept.
class OwnProcesses {
 public:
  explicit OwnProcesses(uid_t user) : user_(user) {}

  bool add(Pid pid) {
    PinnedProcess process(pid);
    if (!process.belongs_to(user_)) return false;
    pinned_.try_emplace(pid, std::move(process));
    return true;
  }
  bool contains(Pid pid) const { return pinned_.contains(pid); }

  void keep_only_theirs(std::vector<Event>& events) {
    std::erase_if(pinned_, [&](const auto& each) { return !each.second.belongs_to(user_); });
    for (const Event& event : events) {
      if (std::holds_alternative<Executed>(event.what) || std::holds_alternative<MemoryCleared>(event.what) ||
          std::holds_alternative<ProcessExited>(event.what))
        pinned_.erase(event.pid);
    }
    std::erase_if(events, [&](const Event& event) {
      const bool is_of_the_trace =
          std::holds_alternative<TraceEnded>(event.what) || std::holds_alternative<Lost>(event.what);
      // Neither of these is the user's own doing, and a signal can quote its sender's command.
      const bool tells_of_others =
          std::holds_alternative<Signal>(event.what) || std::holds_alternative<OomKill>(event.what);
      return !is_of_the_trace && (tells_of_others || !pinned_.contains(event.pid));
    });
  }

 private:
  const uid_t user_;
  std::map<Pid, PinnedProcess> pinned_;
};

std::string take_snapshot(const SnapshotRequest& request, const ucred& peer, const CaptureOptions& capture,
                          const std::string& host) {
  OwnProcesses own(peer.uid);
  for (const Pid pid : request.pids) {
    if (!own.add(pid))
      throw Error(ExitStatus::cannot_trace,
                  fmt::format("{} is no running process of yours; another user's needs sudo", pid));
  }
  Collector collector(capture);
  Header header = collector.header();
  header.tool_version = TRACE_GPU_VERSION;
  if (!host.empty()) header.host = host;
  header.target = request.target;
  header.targets = request.pids;
  std::vector<Event> events = collector.attach(request.pids);
  for (const Pid pid : collector.traced()) own.add(pid);
  LastLooks looks(collector, LookReason::asked, request.duration, true, [&](Pid pid) { return own.contains(pid); });
  for (bool done = false; !done; collector.wait(-1, 5ms)) {
    std::ranges::move(collector.poll(), std::back_inserter(events));
    done = looks.advance(events);
  }
  std::ranges::move(collector.finish("snapshot"), std::back_inserter(events));
  own.keep_only_theirs(events);

  History history(0);
  history.append(std::move(events));
  Examination examination(header, history.whole());
  examination.unwind(examination.incidents(), [](const auto& stacks) { return unwind_in_sandbox(stacks, User{}); });
  return examination.whole_recording();
}

}  // namespace

int serve_snapshot(const std::vector<std::string>& arguments) {
  prctl(PR_SET_NAME, "trace-gpu");
  // The agent blocks signals, and the alarms below must end this process.
  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, nullptr);
  const Fd client(std::stoi(arguments.at(0)));
  ucred peer{};
  socklen_t size = sizeof(peer);
  if (getsockopt(client.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0) return number(ExitStatus::failed);
  std::string answer;
  try {
    alarm(seconds_to_ask);
    const SnapshotRequest request = read_request(client.get());
    alarm(seconds_to_serve);
    require_same_pids(peer);
    CaptureOptions capture{.event_ring_size = 4 << 20, .failure_ring_size = 4 << 20};
    capture.last_words = request.last_words && arguments.at(1) == "on";
    use_site_knowledge(read_site_knowledge(arguments.at(2)));
    const std::string& host = arguments.at(3);
    capture.without.assign(arguments.begin() + 4, arguments.end());
    answer = answer_is_recording + take_snapshot(request, peer, capture, host);
  } catch (const Error& error) {
    answer = answer_is_refusal + std::string(error.what());
  }
  alarm(seconds_to_take_the_answer);
  write_all(client.get(), answer);
  // The client reads until this process has gone, so its next request does not find this one still being served.
  _exit(0);
}

}  // namespace tracegpu
