// Answers messages on a socket in a folder, each on a thread of its own.
#pragma once

#include <future>
#include <map>

#include "base/folder_socket.h"
#include "wire/message.h"

namespace tracegpu {

// One user can take only a few of its threads, and a client has 5 s to ask.
class LocalServer {
 public:
  // `user` is the peer's, by the kernel's word. What this throws becomes a refusal.
  using Answer = std::function<Envelope(std::uint32_t user, const Envelope& question)>;
  // Returns why this user is not served, or nothing. It runs before a thread is spent on them.
  using Admit = std::function<std::string(std::uint32_t user)>;

  // Throws if the socket cannot be made.
  LocalServer(const std::string& folder, const char* name, Answer answer, Admit admit = {});
  // Waits for the answers that are under way.
  ~LocalServer();
  LocalServer(const LocalServer&) = delete;
  LocalServer& operator=(const LocalServer&) = delete;

 private:
  void serve_until_stopped();
  void serve(const Fd& client, std::uint32_t user) const;

  const Answer answer_;
  const Admit admit_;
  FolderSocket socket_;
  Pipe stop_ = make_pipe();
  std::multimap<std::uint32_t, std::future<void>> serving_;
  std::thread thread_;
};

}  // namespace tracegpu
