// Sends the hub what the agent's store has and the hub lacks.
#pragma once

#include "uplink/hub_link.h"

namespace tracegpu {

// Throws if the agent does not answer, or refuses.
using AskAgent = std::function<Envelope(const Envelope::Head& question)>;

// It remembers in a file how far it has got with each signature. If that is lost, all is sent again, and the hub takes
// nothing twice. Any thread may call it.
class Outbox {
 public:
  Outbox(std::string folder, HubLink& hub, AskAgent ask_agent);

  // Returns once the hub has every incident that the store had.
  void send_what_is_missing();

 private:
  void save() const;

  const std::string path_;
  HubLink& hub_;
  const AskAgent ask_agent_;
  std::mutex mutex_;
  Envelope::Head sent_;
};

}  // namespace tracegpu
