// What the agent, the uplink, the hub and the command line say to each other: one line of JSON, and then any bytes.
// Over NATS those are up to 512 KiB of a recording. An answer has the `id` of what it answers, and an `error` if that
// was refused. Each node has three subjects:
//
//   trace-gpu.store.NODE  from the node, through JetStream: holdings, incident, evidence, and gathered once all its
//                         evidence is sent. JetStream only evens out bursts, so its loss does no harm
//   trace-gpu.live.NODE   from the node: beat, and a user's question
//   trace-gpu.down.NODE   from the hub: answers, and gather, which asks for evidence
#pragma once

#include <nlohmann/json.hpp>

#include "base/handles.h"

namespace tracegpu {

// A recording travels in parts, because a NATS server takes messages of 1 MiB by default.
inline constexpr std::size_t part_size = 512 << 10;
inline constexpr std::size_t most_parts = 128;
inline constexpr std::size_t longest_head = 448 << 10;

struct Envelope {
  using Head = nlohmann::ordered_json;

  Head head = Head::object();
  std::string body;
};

std::string encode_message(const Envelope& message);
// Throws an Error unless the head is a JSON object within the limits. Its texts come back printable, and of at most 2
// KiB.
Envelope decode_message(std::string_view bytes);

// The answer to a message that cannot be served.
inline Envelope refusal(std::string_view why) { return {{{"error", why}}}; }
// Throws the reason if it is a refusal.
Envelope unless_refused(Envelope answer);

// Each side of a local socket sends one message, and then closes its half. `receive_message` throws if more than
// `most_bytes` come, or nothing for `patience`.
void send_message(const Fd& socket, const Envelope& message, Duration patience);
Envelope receive_message(const Fd& socket, std::size_t most_bytes, Duration patience);
// Asks the server of a socket in this folder. None if nothing listens there. Throws if it gives no answer.
std::optional<Envelope> ask_in_folder(const std::string& folder, const char* name, const Envelope& question,
                                      Duration patience);

}  // namespace tracegpu
