#include "uplink/hub_link.h"

#include <thread>

#include "base/error.h"

namespace tracegpu {

using namespace std::chrono_literals;

HubLink::HubLink(Broker& broker, std::string node, OnRequest on_request)
    : broker_(broker),
      node_(std::move(node)),
      on_request_(std::move(on_request)),
      last_id_(std::chrono::system_clock::now().time_since_epoch() / 1us) {
  broker_.subscribe(std::string(down_subject) + node_,
                    [this](std::string_view /*subject*/, std::string_view bytes) { receive(bytes); });
}

void HubLink::receive(std::string_view bytes) {
  try {
    Envelope message = decode_message(bytes);
    if (message.head.value("type", "") == "gather") return on_request_(message.head);
    const std::lock_guard lock(mutex_);
    const auto awaited = answers_.find(message.head.at("id"));
    if (awaited != answers_.end()) awaited->second = std::move(message);
    answered_.notify_all();
  } catch (const std::exception& failure) {
    say(std::string("a message from the hub was refused: ") + failure.what());
  }
}

std::optional<Envelope> HubLink::ask(std::string_view subject, Envelope question, Duration patience) {
  std::unique_lock lock(mutex_);
  // One that is asked again keeps its id, so that a late answer still counts.
  const std::int64_t id = question.head.value("id", ++last_id_);
  question.head["id"] = id;
  std::optional<Envelope>& answer = answers_[id];
  lock.unlock();
  const bool sent = broker_.publish(subject, node_, question);
  lock.lock();
  if (sent) answered_.wait_for(lock, patience, [&] { return answer.has_value(); });
  return std::move(answers_.extract(id).mapped());
}

void HubLink::deliver(const Envelope& message) {
  Envelope numbered = message;
  {
    const std::lock_guard lock(mutex_);
    numbered.head["id"] = ++last_id_;
  }
  Duration patience = 2s;
  while (true) {
    if (const auto answer = ask(stored_subject, numbered, patience)) {
      if (answer->head.contains("error")) say("the hub has refused a message: " + answer->head.at("error").dump());
      return;
    }
    // A hub that is busy is asked ever less often, and a connection that has come back is used at once.
    const bool is_connected = broker_.connected_since().has_value();
    patience = is_connected ? std::min<Duration>(2 * patience, 30s) : 2s;
    if (!is_connected) std::this_thread::sleep_for(500ms);
  }
}

void HubLink::deliver(Envelope::Head head, std::string_view recording) {
  const std::size_t parts = (recording.size() + part_size - 1) / part_size;
  head["parts"] = parts;
  for (std::size_t part = 0; part < std::max<std::size_t>(parts, 1); part++) {
    head["part"] = part;
    deliver({head, std::string(recording.substr(part * part_size, part_size))});
  }
}

}  // namespace tracegpu
