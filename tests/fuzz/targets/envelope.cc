// A message between the agent, the uplink and the hub.
// Needs: wire
#include "base/error.h"
#include "fuzz.h"
#include "wire/message.h"

using namespace tracegpu;

FUZZ_TARGET(bytes) {
  try {
    const Envelope message = decode_message(bytes);
    fuzz::require(message.head.is_object() && bytes.ends_with(message.body),
                  "a message has a head, and its body is whole");
    fuzz::require(encode_message(message).ends_with("\n" + message.body), "it can be sent on");
  } catch (const Error& refusal) {
    fuzz::require(refusal.status() == ExitStatus::failed, "a refusal is an ordinary failure");
  }
}
