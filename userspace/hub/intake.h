// Takes the nodes' holdings, incidents and recordings from JetStream into PostgreSQL.
#pragma once

#include "hub/hub.h"

namespace tracegpu {

// A node is told that a message is stored only once its transaction has been committed. One thread owns it.
class Intake {
 public:
  explicit Intake(Hub& hub) : hub_(hub) {}

  // Takes one message, or waits a moment for one.
  Duration step(Database& database);

 private:
  void subscribe();
  void take(Database& database, std::string_view node, std::string_view bytes);

  Hub& hub_;
  std::optional<Time> subscribed_on_;  // names the connection
  Owned<jsCtx, jsCtx_Destroy> jetstream_;
  Owned<natsSubscription, natsSubscription_Destroy> subscription_;
  Owned<natsMsg, natsMsg_Destroy> message_;  // it stays here while PostgreSQL is down
};

}  // namespace tracegpu
