#include "examine/examination.h"

#include <fmt/core.h>

#include "examine/other_failures.h"
#include "incidents/needed_stacks.h"
#include "recording/writer.h"

namespace tracegpu {

Examination::Examination(Header header, Excerpt history) : history_(std::move(history)), timeline_(std::move(header)) {
  history_.for_each_from(0, [&](const Event& event) { timeline_.apply(event); });
}

void Examination::add_host_event(Event event) { timeline_.apply(host_events_.emplace_back(std::move(event))); }

void Examination::unwind(const std::vector<Incident>& incidents, const Unwind& unwind) {
  for (StackUnwound& stack : unwind(stacks_to_unwind(timeline_, incidents)))
    timeline_.apply(stacks_.emplace_back(Event{.time = timeline_.now(), .what = std::move(stack)}));
}

std::string Examination::whole_recording(const std::optional<Subject>& subject) const {
  Header header = timeline_.header();
  header.subject = subject;
  return record(header, stacks_, [](const Event&) { return true; });
}

std::string Examination::recording_of(const Incident& incident, const std::vector<Incident>& all) const {
  Header header = timeline_.header();
  header.subject = {incident.process->key, incident.time};
  header.target = fmt::format("the job of {} {}", incident.process->name, incident.process->pid());
  std::vector<Event> stacks;
  for (const StackRef& needed : stacks_of(timeline_, incident)) {
    if (const Stack* stack = timeline_.stack(needed))
      stacks.push_back({.time = timeline_.now(), .what = StackUnwound{needed.id, *stack}});
  }
  OtherFailures others(timeline_, incident, all);
  return record(header, stacks, [&](const Event& event) { return !others.leaves_out(event); });
}

std::string Examination::record(const Header& header, const std::vector<Event>& stacks,
                                const std::function<bool(const Event&)>& keeps) const {
  std::string recording;
  RecordingWriter writer(header, [&](std::string_view frame) {
    recording += frame;
    return true;
  });
  for (const Event& stack : stacks) writer.add(stack);
  history_.for_each_from(0, [&](const Event& event) {
    if (keeps(event)) writer.add(event);
  });
  for (const Event& event : host_events_) writer.add(event);
  if (timeline_.end_reason().empty()) writer.add({.time = timeline_.now(), .what = TraceEnded{"incident"}});
  writer.flush();
  return recording;
}

std::vector<StackUnwound> RememberingUnwinder::operator()(const std::vector<StackRef>& stacks) {
  std::map<StackId, Stack> needed;
  std::vector<StackRef> fresh;
  for (const StackRef& stack : stacks) {
    if (!needed.insert(known_.extract(stack.id)).inserted) fresh.push_back(stack);
  }
  for (StackUnwound& stack : unwind_(fresh)) needed.emplace(stack.id, std::move(stack.stack));
  known_ = std::move(needed);

  std::vector<StackUnwound> unwound;
  unwound.reserve(known_.size());
  for (const auto& [id, stack] : known_) unwound.push_back({id, stack});
  return unwound;
}

}  // namespace tracegpu
