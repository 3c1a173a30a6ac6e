#include "diagnose/rule.h"

#include "incidents/outside_calls.h"
#include "timeline/signals.h"

namespace tracegpu {

Case::Case(const Timeline& of_timeline, const Incident& of_incident) : IncidentView(of_timeline, of_incident) {
  if (incident.fault() != nullptr && incident.fault()->code > 0) fault = incident.fault();
  if (fault != nullptr && (fault->signal == SIGSEGV || fault->signal == SIGBUS)) address = fault->address;
  if (!threads.empty() && threads[0].crashed && threads[0].stack != nullptr) frames = threads[0].stack->frames;
  origin = origin_of_address(*this);
  if (ended_from_outside()) return;
  known = find_known_failure(*this, aborted());
  failed_call = call_that_failed(incident);
}

bool Case::aborted() const {
  return incident.signal() == SIGABRT && incident.sender() != nullptr && incident.sender()->pid == process.pid();
}

bool Case::near_null() const {
  // The kernel lets nothing be mapped below vm.mmap_min_addr. A negative index from null wraps around.
  return address && incident.signal() == SIGSEGV && !site.mapping &&
         (number(*address) < 0x10000 || -number(*address) <= arch::page_size);
}

bool Case::ended_from_outside() const {
  if (incident.is<Kill>()) return true;
  return incident.is<Crash>() && incident.sender() != nullptr && incident.sender()->pid != process.pid();
}

bool Case::lacks(std::string_view feature) const {
  return std::ranges::count(timeline.header().missing, feature, &MissingFeature::name) > 0;
}

std::string_view Case::verb() const {
  const std::string& how = fault->access;
  return how == "read" ? "read" : how == "write" ? "wrote to" : how == "fetch" ? "jumped to" : "touched";
}

std::string Case::access() const { return fmt::format("{} {}", verb(), hex(address.value_or(Address{}))); }

std::string Case::ago(Time time) const {
  return format_duration(incident.time - time) + (time <= incident.time ? " earlier" : " later");
}

Finding Case::needing_history(Finding finding) const {
  if (timeline.lost_events() == 0) return finding;
  finding.confidence = finding.confidence == Confidence::observed ? Confidence::likely : Confidence::possible;
  finding.evidence.push_back(
      fmt::format("The trace lost {}, so this conclusion is less certain.", count_of(timeline.lost_events(), "event")));
  return finding;
}

bool is_pointed_at(const Case& it, Range range) { return !it.origin || range.contains(it.origin->pointer); }

const Frame* site_of(const ThreadView& thread) { return thread.stack != nullptr ? call_site(*thread.stack) : nullptr; }

std::string whereabouts(const ThreadView& thread) {
  const Snapshot* snapshot = thread.snapshot;
  const bool waits =
      snapshot != nullptr && snapshot->syscall && snapshot->state != "running" && snapshot->state != "runnable";
  const std::string doing = waits ? "waiting in " + snapshot->syscall->name : "running";
  const Frame* site = site_of(thread);
  if (site == nullptr) return doing;
  // A function that is named after the system call that it makes is said once.
  if (waits && short_name(*site) == snapshot->syscall->name) return "waiting in " + describe(*site);
  return fmt::format("{}{} {}", doing, waits ? ", under" : " in", describe(*site));
}

}  // namespace tracegpu
