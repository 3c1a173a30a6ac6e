// The uplink's questions to the hub, and the hub's to it.
#pragma once

#include <condition_variable>
#include <map>
#include <mutex>

#include "fleet/broker.h"

namespace tracegpu {

// Any thread may call it.
class HubLink {
 public:
  // It is given the hub's requests for evidence, and must not wait.
  using OnRequest = std::function<void(const Envelope::Head& request)>;

  HubLink(Broker& broker, std::string node, OnRequest on_request);

  // None if no answer has come in time.
  std::optional<Envelope> ask(std::string_view subject, Envelope question, Duration patience);
  // Returns once the hub has said that PostgreSQL has it, or has refused it. Until then it sends it again and again.
  void deliver(const Envelope& message);
  // The same, in as many parts as the recording needs, each with this head.
  void deliver(Envelope::Head head, std::string_view recording);

 private:
  void receive(std::string_view bytes);

  Broker& broker_;
  const std::string node_;
  const OnRequest on_request_;
  std::mutex mutex_;
  std::condition_variable answered_;
  std::int64_t last_id_;  // starts from the time, so that an answer to an earlier uplink fits no question
  std::map<std::int64_t, std::optional<Envelope>> answers_;
};

}  // namespace tracegpu
