#include "uplink/outbox.h"

#include <fcntl.h>

#include "base/error.h"

namespace tracegpu {

Outbox::Outbox(std::string folder, HubLink& hub, AskAgent ask_agent)
    : path_(std::move(folder) + "/sent.json"),
      hub_(hub),
      ask_agent_(std::move(ask_agent)),
      sent_(Envelope::Head::parse(read_file(path_).value_or(""), nullptr, false)) {
  if (!sent_.is_object() ||
      !std::all_of(sent_.begin(), sent_.end(), [](const auto& each) { return each.is_number_unsigned(); }))
    sent_ = Envelope::Head::object();
}

void Outbox::send_what_is_missing() {
  const std::lock_guard lock(mutex_);
  while (true) {
    const Envelope next = ask_agent_({{"type", "outbox"}, {"sent", sent_}});
    if (next.head.at("incidents").empty()) return;
    sent_ = next.head.at("sent");
    std::string_view recordings = next.body;
    for (const Envelope::Head& incident : next.head.at("incidents")) {
      const std::string_view recording = recordings.substr(0, incident.at("size"));
      recordings.remove_prefix(recording.size());
      hub_.deliver({{"type", "incident"}, {"incident", incident}}, recording);
      sent_[incident.at("group").get<std::string>()] = incident.at("ordinal");
    }
    save();
  }
}

void Outbox::save() const {
  const std::string unfinished = path_ + ".new";
  const Fd file(open(unfinished.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600));
  if (!file || !write_all(file.get(), sent_.dump()) || rename(unfinished.c_str(), path_.c_str()) != 0)
    say("cannot write " + path_ + ": " + reason() + "; the next uplink will send these incidents again");
}

}  // namespace tracegpu
