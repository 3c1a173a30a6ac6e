// trace-gpu uplink: joins one node to the fleet's hub. It has no privileges, and listens on no port.
#pragma once

#include <set>

#include "base/work_queue.h"
#include "uplink/outbox.h"
#include "wire/local_server.h"
#include "wire/places.h"

namespace tracegpu {

struct UplinkSettings {
  BrokerSettings broker;
  std::string store = default_store;
  std::string host;
  Duration heartbeat = std::chrono::seconds(10);
};

// The main thread sends the heartbeats, and waits for nothing else. One thread follows the agent, two make evidence,
// and each user's question has its own.
class Uplink {
 public:
  // Throws if it cannot start.
  explicit Uplink(const UplinkSettings& settings);
  [[noreturn]] void run();

 private:
  Envelope ask_agent(const Envelope::Head& question, Duration patience) const;
  bool beat(bool stopping);
  [[noreturn]] void follow_agent();
  void on_request(const Envelope::Head& request);
  void send_evidence(Envelope::Head request);
  Envelope relay(std::uint32_t user, Envelope question);

  const UplinkSettings settings_;
  const std::string boot_;
  std::optional<LocalServer> users_;
  std::mutex mutex_;
  std::set<std::int64_t> gathering_;  // the hub repeats a request until it has been answered
  // A user's snapshot does not hold up the evidence of a failure.
  WorkQueue snapshots_;
  WorkQueue evidence_;
  Fd lock_;
  Broker broker_;
  HubLink hub_;
  Outbox outbox_;
};

}  // namespace tracegpu
