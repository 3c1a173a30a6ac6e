#include "cli/wait_for_agent.h"

#include <fmt/core.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <thread>

#include "base/folder_socket.h"
#include "base/text.h"
#include "examine/console.h"

namespace tracegpu {
namespace {

using namespace std::chrono_literals;

// An incident takes a second to settle, which is not worth a word.
constexpr Duration silent_wait = 3s;
constexpr auto asking_interval = 100ms;

}  // namespace

JobStatus wait_for_agent(const Query& query) {
  if (query.wait == Duration{}) return {};
  const std::string question = encode_question(query.job.empty() ? query.match : query.job);
  const Time began = Clock::now();
  Fd agent;
  for (bool said = false; Clock::now() - began < query.wait;) {
    if (Clock::now() - began > silent_wait && !std::exchange(said, true))
      say(fmt::format("waiting up to {} for the agent to examine what has happened so far",
                      format_duration(query.wait)));
    if (!agent) {
      agent = connect_in_folder(query.store, status_socket, SOCK_SEQPACKET | SOCK_NONBLOCK);
      if (!agent && errno != EAGAIN) return {};
      send(agent.get(), question.data(), question.size(), MSG_NOSIGNAL);
    }
    pollfd answered{agent.get(), POLLIN, 0};
    if (poll(&answered, 1, asking_interval.count()) <= 0) continue;
    std::array<char, longest_status_message> bytes;
    const ssize_t size = recv(agent.get(), bytes.data(), bytes.size(), 0);
    if (size > 0) return decode_status({bytes.data(), static_cast<std::size_t>(size)});
    // The agent has too many clients, or has ended. The next connection tells which.
    agent.reset();
    std::this_thread::sleep_for(asking_interval);
  }
  say(fmt::format("the agent has not caught up after {}, so recent failures may be missing; --wait allows it longer",
                  format_duration(query.wait)));
  return {};
}

std::string describe_job_status(const JobStatus& status, const std::string& job) {
  const std::string span = status.known_for ? format_duration(*status.known_for) : "";
  const std::string in_span = span.empty() ? "" : fmt::format(" in the {} that the agent has run", span);
  switch (status.state) {
    case JobState::unknown:
      break;
    case JobState::not_seen:
      return fmt::format("the agent has seen no job {}{} on this host in the last {}", job,
                         geteuid() == 0 ? "" : " of yours", span);
    case JobState::ended:
      return fmt::format("job {} has ended, and had no incident on this host{}", job, in_span);
    case JobState::running:
      return fmt::format("job {} is still running, and has had no incident on this host{}", job, in_span);
    case JobState::unexamined:
      return fmt::format("job {} may have failed on this host, but the agent could not examine it", job);
    case JobState::failed:
      return fmt::format("job {} has failed on this host", job);
  }
  return fmt::format("no agent has said whether job {} ran on this host", job);
}

}  // namespace tracegpu
