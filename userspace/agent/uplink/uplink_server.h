// The agent's socket for the uplink, which has no privileges and so cannot read the store or the jobs itself.
#pragma once

#include "agent/uplink/gatherer.h"
#include "wire/local_server.h"

namespace tracegpu {

// Only root and the uplink's user are served. Nothing that they ask changes the store or a job.
class UplinkServer {
 public:
  // Throws if the socket cannot be made in the store.
  UplinkServer(const AgentSettings& settings, std::string host, Holdings& holdings, const Metrics& metrics,
               Gatherer& gatherer);
  ~UplinkServer();
  UplinkServer(const UplinkServer&) = delete;
  UplinkServer& operator=(const UplinkServer&) = delete;

 private:
  std::string reason_to_refuse(std::uint32_t user) const;
  Envelope answer(const Envelope::Head& question);
  Envelope changes(const Envelope::Head& question) const;
  Envelope outbox(const Envelope::Head& sent) const;
  Envelope evidence(const Envelope::Head& question);

  const AgentSettings& settings_;
  const std::string host_;
  const std::string run_;  // tells this run of the agent from any other
  Holdings& holdings_;
  const Metrics& metrics_;
  Gatherer& gatherer_;
  std::atomic<bool> stopping_ = false;
  LocalServer server_;
};

}  // namespace tracegpu
