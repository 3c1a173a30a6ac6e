// What a rule is given, and what it gives. A rule is a pure function of the recording.
#pragma once

#include <fmt/core.h>

#include <algorithm>
#include <csignal>
#include <optional>

#include "base/text.h"
#include "diagnose/address_origin.h"
#include "diagnose/known_failures.h"
#include "incidents/incident_view.h"

namespace tracegpu {

using namespace std::chrono_literals;

// An address that is no farther from null is taken for a member of a null object.
inline constexpr std::uint64_t nearest_to_null = 4096;

// One incident, with what most rules ask about it.
struct Case : IncidentView {
  Case(const Timeline& of_timeline, const Incident& of_incident);

  const Fault* fault = nullptr;     // the CPU's; null for a signal that was sent
  std::optional<Address> address;   // of a SIGSEGV or a SIGBUS
  std::vector<Frame> frames;        // the crashed thread's
  std::optional<KnownMatch> known;  // the row of the known failures that fits

  const OutsideCall* failed_call = nullptr;  // the one that the incident reports

  std::optional<AddressOrigin> origin;  // of the address, if the instruction shows it

  // These are of the host that the recording is from.
  const arch::Cpu& cpu = arch::cpu_named(timeline.header().architecture);
  const std::uint64_t page_size = page_size_of(*this);
  Address page_of(Address place) const { return Address{number(place) & ~(page_size - 1)}; }

  // Whether it is an abort of the process's own, as after a failed check.
  bool aborted() const;
  bool near_null() const;
  // Whether another process, or the kernel, ended it.
  bool ended_from_outside() const;
  bool lacks(std::string_view feature) const;

  // "read", "wrote to", "jumped to".
  std::string_view verb() const;
  // "read 0x10", "wrote to 0x10", "jumped to 0x10".
  std::string access() const;
  // "12 ms earlier".
  std::string ago(Time time) const;
  std::string from(const StackRef& stack) const { return from_site(timeline, stack); }
  // The fork that made the process, which must have one.
  Citation its_fork() const { return {process.parent, process.fork->by, process.key.started, process.fork->stack}; }
  // Another thread, at the moment of the incident.
  Citation beside(Tid tid) const { return {process.pid(), tid, incident.time}; }
  // For a rule that reasons from the history: lowers its confidence if events were lost, and says why.
  Finding needing_history(Finding finding) const;
};

using Verdict = std::optional<Finding>;

// False if the instruction shows that the pointer lay outside the range, and only an index or an offset led into it.
bool is_pointed_at(const Case& it, Range range);

// The innermost frame of a thread that is its program's own, or null.
const Frame* site_of(const ThreadView& thread);
// "waiting in futex, under gomp_barrier_wait (libgomp.so.1)".
std::string whereabouts(const ThreadView& thread);

}  // namespace tracegpu
