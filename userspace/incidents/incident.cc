#include "incidents/incident.h"

#include <algorithm>

#include "incidents/consequences.h"
#include "incidents/waits/hangs.h"
#include "timeline/signals.h"

namespace tracegpu {

IncidentId Incident::id() const { return {process->key, thread != nullptr ? thread->tid : Tid{}, what.index(), time}; }

std::string_view Incident::kind_name() const {
  return std::visit([](const auto& kind) { return kind.name; }, what);
}

std::string Incident::title() const {
  return std::visit([](const auto& kind) { return kind.title(); }, what);
}

std::string Incident::how_it_failed() const {
  return std::visit([](const auto& kind) { return kind.how_it_failed(); }, what);
}

bool Incident::is_complete() const {
  return std::visit([&](const auto& kind) { return kind.is_complete(*this); }, what);
}

std::vector<ThreadView> Incident::threads(const Timeline& timeline) const {
  return std::visit([&](const auto& kind) { return kind.threads(timeline, *this); }, what);
}

std::vector<std::string> Incident::signature_parts() const {
  return std::visit([](const auto& kind) { return kind.signature_parts(); }, what);
}

std::vector<const Snapshot*> Incident::telling_snapshots() const {
  return std::visit([&](const auto& kind) { return kind.telling_snapshots(*this); }, what);
}

const FatalSignal* Incident::fatal_signal() const {
  const auto signal_of = []<class Kind>(const Kind& kind) -> const FatalSignal* {
    if constexpr (std::derived_from<Kind, FatalSignal>) return &kind;
    return nullptr;
  };
  return std::visit(signal_of, what);
}

int Incident::signal() const { return fatal_signal() != nullptr ? fatal_signal()->number : 0; }

std::optional<int> Incident::code() const { return fatal_signal() != nullptr ? fatal_signal()->code : std::nullopt; }

const Signal* Incident::sent() const { return fatal_signal() != nullptr ? fatal_signal()->sent : nullptr; }

const Actor* Incident::sender() const { return sent() != nullptr ? sender_of(*sent()) : nullptr; }

const Fault* Incident::fault() const { return is<Crash>() ? std::get<Crash>(what).fault : nullptr; }

const Fault* Incident::last_fault() const { return is<Crash>() ? std::get<Crash>(what).last_fault : nullptr; }

std::optional<Address> Incident::address() const { return fault() != nullptr ? fault()->address : std::nullopt; }

const CudaStickyError* Incident::sticky_error() const {
  return is<CudaError>() ? std::get<CudaError>(what).error : nullptr;
}

std::vector<Incident> find_incidents(const Timeline& timeline) {
  std::vector<Incident> failures;
  for (const auto& [key, process] : timeline.processes()) {
    std::vector<Incident> found;
    IncidentKinds::find(timeline, process, found);
    std::ranges::move(found, std::back_inserter(failures));
  }
  std::ranges::stable_sort(failures, {}, &Incident::time);
  std::vector<Incident> incidents = fold_consequences(timeline, failures);
  add_hangs(timeline, incidents);
  find_slow_ranks(std::array{&timeline}, std::array{&incidents});
  const auto& subject = timeline.header().subject;
  std::erase_if(incidents, [&](const Incident& incident) {
    const Process& process = *incident.process;
    if (subject) return process.key != subject->process || incident.time != subject->time;
    return process.exit && process.exit->in_another_job;
  });
  return incidents;
}

bool IncidentWatch::notice(const Event& event) {
  // Every trigger must see every event, so none is skipped once another has been set off.
  return std::apply([&](auto&... trigger) { return (static_cast<int>(trigger.is_set_off_by(event)) + ...) > 0; },
                    triggers_);
}

}  // namespace tracegpu
