#include "agent/requests/listener.h"

#include <poll.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>

#include "agent/requests/protocol.h"
#include "agent/requests/serve.h"
#include "base/own_program.h"

namespace tracegpu {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t most_served_at_once = 4;
// A user may ask six times at once, and then once in each interval.
constexpr Duration request_interval = 10s;
constexpr Budget request_budget{6 * request_interval, 1};

}  // namespace

SnapshotListener::SnapshotListener(const AgentSettings& settings)
    : settings_(settings),
      socket_(settings.store, socket_in_store, SOCK_STREAM),
      thread_([this] { listen_until_stopped(); }) {}

SnapshotListener::~SnapshotListener() {
  write_all(stop_.write.get(), "x");
  thread_.join();
}

void SnapshotListener::listen_until_stopped() {
  std::array<pollfd, 2> fds{{{socket_.get(), POLLIN, 0}, {stop_.read.get(), POLLIN, 0}}};
  while (fds[1].revents == 0) {
    poll(fds.data(), fds.size(), serving_.empty() ? -1 : 1000);
    std::erase_if(serving_, [](const auto& each) { return waitpid(each.second, nullptr, WNOHANG) != 0; });
    if (const auto [client, user] = socket_.accept(); client) admit(client, user);
    // This bounds the CPU time that a flood of connections can take.
    std::this_thread::sleep_for(2ms);
  }
}

std::string SnapshotListener::reason_to_refuse(uid_t user, Time now) {
  std::erase_if(budgets_, [&](const auto& each) { return each.second.is_full(now); });
  if (serving_.contains(user)) return "the agent is still taking your last snapshot; try again when that has ended";
  if (serving_.size() >= most_served_at_once)
    return "the agent is busy with other snapshots; try again in a few seconds";
  Budget& budget = budgets_.try_emplace(user, request_budget).first->second;
  if (budget.left(now) < request_interval) return "you have asked the agent for too many snapshots; try again in 10 s";
  budget.spend(request_interval, now);
  return {};
}

void SnapshotListener::admit(const Fd& client, uid_t user) {
  if (const std::string why = reason_to_refuse(user, Clock::now()); !why.empty()) {
    const std::string answer = answer_is_refusal + why;
    send(client.get(), answer.data(), answer.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
    return;
  }
  std::vector<std::string> words{std::string(snapshot_server_command), std::to_string(client.get()),
                                 settings_.capture.last_words ? "on" : "off", settings_.known_failures_file,
                                 settings_.host};
  words.insert(words.end(), settings_.capture.without.begin(), settings_.capture.without.end());
  const pid_t child = fork();
  if (child == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    exec_own_program(words, {client.get()});
  }
  if (child > 0) serving_[user] = child;
}

}  // namespace tracegpu
