#include "wire/local_server.h"

#include <poll.h>
#include <sys/socket.h>

#include <array>

namespace tracegpu {

using namespace std::chrono_literals;

LocalServer::LocalServer(const std::string& folder, const char* name, Answer answer, Admit admit)
    : answer_(std::move(answer)),
      admit_(std::move(admit)),
      socket_(folder, name, SOCK_STREAM),
      thread_([this] { serve_until_stopped(); }) {}

LocalServer::~LocalServer() {
  write_all(stop_.write.get(), "x");
  thread_.join();
}

void LocalServer::serve_until_stopped() {
  constexpr std::size_t most_clients = 64, most_of_one_user = 12;
  std::array<pollfd, 2> fds{{{socket_.get(), POLLIN, 0}, {stop_.read.get(), POLLIN, 0}}};
  while (poll(fds.data(), fds.size(), -1), fds[1].revents == 0) {
    std::erase_if(serving_, [](const auto& each) { return each.second.wait_for(0s) == std::future_status::ready; });
    FolderSocket::Client client = socket_.accept();
    std::string why = admit_ && client.socket ? admit_(client.user) : "";
    if (serving_.size() >= most_clients || serving_.count(client.user) >= most_of_one_user)
      why = "too many questions are being asked at once; try again";
    if (client.socket && why.empty()) {
      const std::uint32_t user = client.user;
      serving_.emplace(user, std::async(std::launch::async, [this, user, socket = std::move(client.socket)]() mutable {
                         serve(std::exchange(socket, {}), user);
                       }));
      continue;
    }
    send_message(client.socket, refusal(why), 1s);
    // This bounds the CPU time that a flood of connections can take.
    std::this_thread::sleep_for(2ms);
  }
}

void LocalServer::serve(const Fd& client, std::uint32_t user) const {
  constexpr Duration patience = 5s;
  try {
    send_message(client, answer_(user, receive_message(client, longest_head, patience)), patience);
  } catch (const std::exception& failure) {
    send_message(client, refusal(failure.what()), patience);
  }
}

}  // namespace tracegpu
