// The connection to NATS that the uplink and the hub each have.
#pragma once

#include <nats/nats.h>

#include <atomic>
#include <list>

#include "base/settings.h"
#include "wire/message.h"

namespace tracegpu {

// A subject is one of these and a node's name. NATS lets a node publish only to its own first two, and read only its
// own third.
inline constexpr std::string_view stored_subject =
    "trace-gpu.store.";  // JetStream keeps these until the hub has taken them
inline constexpr std::string_view live_subject = "trace-gpu.live.";
inline constexpr std::string_view down_subject = "trace-gpu.down.";

// Whether it can stand in a subject, and mean nothing but itself there.
bool is_node_name(std::string_view name);

// Why this thread's last call of the library gave that status.
std::string nats_error(natsStatus status);

struct BrokerSettings {
  std::vector<std::string> servers{"nats://127.0.0.1:4222"};
  std::string tls;  // a folder with ca.pem, cert.pem and key.pem
};

// "nats" and "tls", which write to `settings`.
std::array<Setting, 2> settings_of(BrokerSettings& settings);

// It connects in the background, and again after any outage. Any thread may call it. It lasts as long as its process,
// because the library's threads may call back at any time.
class Broker {
 public:
  // It runs on a thread of the library's, one message at a time, and must not throw.
  using Receiver = std::function<void(std::string_view subject, std::string_view bytes)>;

  // Throws if a server is not on loopback and there is no TLS, or if the certificates cannot be read.
  explicit Broker(const BrokerSettings& settings);
  Broker(const Broker&) = delete;
  Broker& operator=(const Broker&) = delete;

  void subscribe(const std::string& subject, Receiver receiver);
  // False if there is no connection. The message may be lost even if there is one.
  bool publish(std::string_view prefix, std::string_view node, const Envelope& message);
  void flush();

  // None while there is no connection.
  std::optional<Time> connected_since() const;
  // Says so if the connection has come or gone. Ends the service if the server has refused it for good.
  void check();
  natsConnection* get() const { return connection_; }

 private:
  const std::string servers_;
  natsConnection* connection_ = nullptr;
  std::list<Receiver> receivers_;
  std::atomic<Time> changed_ = Clock::now();
  bool was_connected_ = false;
};

}  // namespace tracegpu
