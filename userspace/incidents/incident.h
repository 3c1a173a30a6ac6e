// The failures in a timeline, and what followed from each.
#pragma once

#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "incidents/finding.h"
#include "incidents/kinds/crash.h"
#include "incidents/kinds/cuda_error.h"
#include "incidents/kinds/descriptors_lost.h"
#include "incidents/kinds/exception.h"
#include "incidents/kinds/failed_exit.h"
#include "incidents/kinds/hang.h"
#include "incidents/kinds/kill.h"
#include "incidents/kinds/slow.h"

namespace tracegpu {

template <IncidentKind... Kind>
struct KindList {
  using Variant = std::variant<Kind...>;
  using Triggers = std::tuple<typename Kind::Trigger...>;

  static void find(const Timeline& timeline, const Process& process, std::vector<Incident>& found) {
    (Kind::find(timeline, process, found), ...);
  }
  static bool may_be_in(const Process& process) { return (Kind::may_be_in(process) || ...); }
};

// Each has a file in kinds/, and kinds/kind.h says what it must provide.
using IncidentKinds = KindList<Crash, Kill, DescriptorsLost, CudaError, Exception, FailedExit, Hang, Slow>;

enum class Relation {
  followed,  // it ended badly soon afterwards, and no more is known
  echoed,    // it raised its child's signal on itself, as a wrapper does
  killed,    // by a launcher, or by the death of its parent
};

struct Consequence {
  const Process* process = nullptr;
  Relation relation = Relation::followed;
  const Actor* killer = nullptr;
  Time time;  // when it failed, which can be well before it ended
  const PythonException* exception = nullptr;
};

// Names one incident across several replays of its history.
struct IncidentId {
  ProcessKey process;
  Tid tid{};
  std::size_t kind = 0;
  Time time;
  auto operator<=>(const IncidentId&) const = default;  // NOLINT(modernize-use-nullptr)
};

// A rank that ended well while the others still needed it.
struct EarlyLeaver {
  int rank = 0;
  std::string host;
  Pid pid{};
  Duration before{};  // from its exit to the incident. It closes its connections first, so this may be negative
};

// Points into the timeline that it was found in.
struct Incident {
  using What = IncidentKinds::Variant;

  Time time;
  const Process* process = nullptr;
  const Thread* thread = nullptr;  // the one that failed; null for a kill, or if the capture was lost
  What what;
  std::vector<Consequence> consequences;
  std::vector<Finding> findings;  // best first; this and the next six are filled in by the diagnosis
  std::string signature;
  Blame blame = Blame::unknown;
  Action action = Action::unknown;
  std::string blamed_host;  // the machine that is at fault, or whose link is
  std::string blamed_gpu;
  std::vector<std::string> circumstances;  // what the diagnosis saw, whether or not a rule made anything of it
  const Process* survivor = nullptr;       // it went on to end well
  // `join_hosts` sets these four. A root is no mere reflection of a failure elsewhere, which one host cannot always
  // tell.
  std::optional<bool> root = true;
  std::optional<EarlyLeaver> left_early;
  bool awaits_culprit = false;  // it is its job's first failure, and may be due to a rank that is in no recording
  std::shared_ptr<const std::vector<const Timeline*>> hosts;  // all that were joined, its own among them; or null

  template <IncidentKind Kind>
  bool is() const {
    return std::holds_alternative<Kind>(what);
  }
  IncidentId id() const;

  // These ask its kind.
  std::string_view kind_name() const;
  std::string title() const;
  std::string how_it_failed() const;
  bool is_complete() const;
  std::vector<ThreadView> threads(const Timeline& timeline) const;
  std::vector<std::string> signature_parts() const;
  std::vector<const Snapshot*> telling_snapshots() const;

  // These are null, none or 0 for a kind that has no such thing.
  const FatalSignal* fatal_signal() const;
  int signal() const;
  std::optional<int> code() const;
  const Signal* sent() const;
  const Actor* sender() const;
  const Fault* fault() const;
  const Fault* last_fault() const;
  std::optional<Address> address() const;
  const CudaStickyError* sticky_error() const;
};

// In time order. Where the header names a subject, the other failures are only its surroundings.
std::vector<Incident> find_incidents(const Timeline& timeline);

// Whether there may be an incident in it. Only `find_incidents` can tell, since its death may follow from another's.
inline bool may_have_failed(const Process& process) { return IncidentKinds::may_be_in(process); }

// A cheap test for the collector: whether an incident may have become complete with this event.
class IncidentWatch {
 public:
  bool notice(const Event& event);

 private:
  IncidentKinds::Triggers triggers_;
};

}  // namespace tracegpu
