#include "examine/live/live_export.h"

#include "examine/console.h"
#include "recording/codec.h"

namespace tracegpu {

LiveExport::LiveExport(const std::string& path, const User& user, const Header& header)
    : file_(std::in_place, path, user, ExitStatus::cannot_trace) {
  export_.emplace([this](std::string_view bytes) { file_->write(bytes); }, false);
  export_->begin_recording(header);
}

void LiveExport::add(const Excerpt& excerpt, const std::vector<Event>& stacks) {
  // A live event holds on to copies of the job's stack memory. As saved and read again, it holds none.
  const auto add_as_recorded = [&](const Event& event) { export_->add(decode_event(encode(event)).value()); };
  attempt([&] {
    for (const Event& stack : stacks) export_->add(stack);
    excerpt.for_each_from(std::exchange(position_, excerpt.end()), add_as_recorded);
  });
}

void LiveExport::finish() {
  attempt([&] {
    export_->end_recording("");
    export_->finish();
    file_->commit();
    saved_ = true;
  });
}

void LiveExport::attempt(const std::function<void()>& step) {
  try {
    if (export_) step();
  } catch (const Error& error) {
    say(error.what());
    export_.reset();
    file_.reset();
  }
}

}  // namespace tracegpu
