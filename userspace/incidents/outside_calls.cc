#include "incidents/outside_calls.h"

#include <algorithm>
#include <cstring>

#include "base/text.h"
#include "incidents/endings/complaint.h"
#include "timeline/wall_time.h"

namespace tracegpu {
namespace {

using namespace std::chrono_literals;

bool is_on_traceback(const Stack& line, const Exception& raised) {
  // The traceback of an exception that was handled stops at its handler, and the next one's goes on from there.
  const auto has = [&](const Frame& frame) {
    return std::ranges::any_of(raised.chain, [&](const PythonException& each) {
      return std::ranges::any_of(each.traceback.frames,
                                 [&](const Frame& own) { return own.line == frame.line && own.file == frame.file; });
    });
  };
  return !line.frames.empty() && std::ranges::all_of(line.frames, has);
}

// `words` are in lower case.
bool names_subject(std::string_view words, const OutsideCall& call) {
  const std::string& address = call.name == "bind" ? call.local : call.peer;
  if (!address.empty())
    return names_number(words, parse_integer<int>(address.substr(address.rfind(':') + 1)).value_or(0));
  const std::string name = lower_case(base_name(call.path));
  const auto is_in_a_name = [&](std::size_t at) {
    return at < words.size() &&
           (std::isalnum(static_cast<unsigned char>(words[at])) != 0 || words[at] == '_' || words[at] == '-');
  };
  for (std::size_t at = words.find(name); !name.empty() && at != std::string::npos; at = words.find(name, at + 1)) {
    if (!is_in_a_name(at - 1) && !is_in_a_name(at + name.size())) return true;
  }
  return false;
}

bool names_error(std::string_view words, const Roles& said, int error) {
  if (error == end_of_stream) return said.has(Role::lost_connection) || said.has(Role::lost_peer);
  if (error == gave_up) return said.has(Role::timeout);
  return words.find(lower_case(strerror(error))) != std::string_view::npos;
}

}  // namespace

bool is_routine_error(int error) {
  constexpr int routine[] = {EPERM,  ENOENT,  EACCES, EBUSY,     EEXIST, EXDEV,        ENOTDIR,
                             EISDIR, ETXTBSY, EPIPE,  ENOTEMPTY, ELOOP,  end_of_stream};
  return std::ranges::count(routine, error) > 0;
}

std::vector<const OutsideCall*> recent_failed_calls(const Incident& incident) {
  std::vector<const OutsideCall*> calls;
  for (const OutsideCall& call : incident.process->calls) {
    if (call.error != 0 && call.time <= incident.time && incident.time - call.time < 1min) calls.push_back(&call);
  }
  return calls;
}

const OutsideCall* call_that_failed(const Incident& incident) {
  const auto* raised = std::get_if<Exception>(&incident.what);
  if (raised == nullptr && !incident.is<FailedExit>() && !incident.is<Crash>()) return nullptr;
  const std::string words = lower_case(words_of(incident));
  const Roles said = roles_of(Described::message, words);
  const OutsideCall* best = nullptr;
  int best_ties = 0;
  for (const OutsideCall* call : recent_failed_calls(incident)) {
    const bool by_error = names_error(words, said, call->error), by_subject = names_subject(words, *call);
    const bool own_thread = incident.thread != nullptr && call->tid == incident.thread->tid;
    // A library may reword an error, but it raises from the line that made the call. Native code gives up at once.
    const bool by_place = raised != nullptr ? is_on_traceback(call->line, *raised) && !said.has(Role::program_error)
                                            : own_thread && incident.time - call->time < 200ms && !incident.address() &&
                                                  !incident.process->interpreter;
    const bool is_tied = is_routine_error(call->error) && call->peer.empty()
                             ? by_subject && (by_error || said.has(Role::outside_error))
                             : by_error || (by_place && !is_routine_error(call->error));
    const int ties =
        is_tied ? 1 + static_cast<int>(by_error) + static_cast<int>(by_subject) + static_cast<int>(by_place) : 0;
    if (ties > 0 && ties >= best_ties) std::tie(best, best_ties) = std::pair(call, ties);
  }
  return best;
}

std::vector<PlacedCall> calls_on_all_hosts(const Timeline& home, const Incident& incident,
                                           const std::function<bool(const OutsideCall&)>& is_wanted) {
  std::vector<PlacedCall> found;
  // The other hosts are searched only for the failure that the rest reflect, which keeps the work linear.
  const bool searches_all = incident.hosts && incident.root.value_or(true);
  const std::vector alone{&home};
  for (const Timeline* host : searches_all ? *incident.hosts : alone) {
    const Duration shift = wall_time(host->header(), Time{}) - wall_time(home.header(), Time{});
    for (const auto& [key, process] : host->processes()) {
      for (const OutsideCall& call : process.calls) {
        if (call.error != 0 || !is_wanted(call)) continue;
        found.push_back({host, &process, &call, call.time + shift, call.closed ? *call.closed + shift : Time::max(),
                         process.exit ? process.exit->time + shift : Time::max()});
      }
    }
  }
  std::ranges::stable_sort(found, {}, &PlacedCall::time);
  return found;
}

}  // namespace tracegpu
