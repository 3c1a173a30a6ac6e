#include "agent/requests/status_listener.h"

#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <cerrno>

namespace tracegpu {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t most_readers = 256;
constexpr std::ptrdiff_t most_readers_of_one_user = 16;
constexpr int most_admitted_at_once = 32;
// This bounds the CPU time that any number of clients can take.
constexpr Duration round_interval = 10ms;

}  // namespace

StatusListener::StatusListener(const std::string& store, const JobLedger& ledger)
    : ledger_(ledger), socket_(store, status_socket, SOCK_SEQPACKET), thread_([this] { listen_until_stopped(); }) {}

StatusListener::~StatusListener() {
  write_all(stop_.write.get(), "x");
  thread_.join();
}

void StatusListener::listen_until_stopped() {
  std::vector<pollfd> fds;
  do {
    fds = {{stop_.read.get(), POLLIN, 0}, {socket_.get(), POLLIN, 0}};
    for (const Reader& reader : readers_) fds.push_back({reader.socket.get(), POLLIN, 0});
    const bool any_asked = std::ranges::any_of(readers_, [](const Reader& each) { return each.job.has_value(); });
    poll(fds.data(), fds.size(), any_asked ? 0 : -1);
    const Time began = Clock::now();
    admit();
    std::erase_if(readers_, [&](Reader& reader) { return serve(reader); });
    // The collector's thread shares the ledger, so this one stays away from it for nine tenths of the time.
    std::this_thread::sleep_for(std::max(round_interval, std::min<Duration>(9 * (Clock::now() - began), 1s)));
  } while (fds[0].revents == 0);
}

void StatusListener::admit() {
  for (int i = 0; i < most_admitted_at_once; i++) {
    auto [socket, user] = socket_.accept();
    if (!socket) return;
    if (std::ranges::count(readers_, user, &Reader::user) >= most_readers_of_one_user) continue;
    if (readers_.size() >= most_readers) readers_.erase(readers_.begin());
    readers_.push_back({std::move(socket), user, Clock::now()});
  }
}

bool StatusListener::serve(Reader& reader) const {
  std::array<char, longest_status_message> bytes;
  const ssize_t size = recv(reader.socket.get(), bytes.data(), bytes.size(), MSG_DONTWAIT);
  if (size > 0 && !reader.job) {
    reader.job = decode_question({bytes.data(), static_cast<std::size_t>(size)});
  } else if (size >= 0 || errno != EAGAIN) {
    return true;
  }
  const auto status = reader.job ? ledger_.status(reader.user, *reader.job, reader.asked) : std::nullopt;
  if (!status) return false;
  const std::string answer = encode_status(*status);
  send(reader.socket.get(), answer.data(), answer.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
  return true;
}

}  // namespace tracegpu
