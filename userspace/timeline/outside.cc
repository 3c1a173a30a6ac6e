#include "timeline/outside.h"

#include <algorithm>

namespace tracegpu {

void remember_call(std::vector<OutsideCall>& all, OutsideCall call) {
  const auto opening = std::find_if(all.rbegin(), all.rend(), [&](const OutsideCall& each) {
    return each.descriptor == call.descriptor && !each.closed && each.error == 0 &&
           (each.act == Act::opened_to_write || !each.local.empty());
  });
  const bool is_close = call.name == "close";
  if (opening != all.rend() && (is_close || call.act == Act::listened)) {
    // A listen takes over from its bind. NFS reports a write's error as the file is closed, when its name is gone.
    opening->closed = call.time;
    if (is_close) std::tie(call.path, call.mount) = std::tie(opening->path, opening->mount);
  }
  if (call.act == Act::closed) return;

  const auto is_alike = [&](const OutsideCall& each) { return each.act == call.act && each.error == call.error; };
  // Files are removed by the folder.
  const std::size_t most = call.error != 0 ? 4 : call.act == Act::removed ? 512 : 48;
  if (static_cast<std::size_t>(std::ranges::count_if(all, is_alike)) >= most) {
    const auto done = std::ranges::find_if(all, [&](const OutsideCall& each) { return is_alike(each) && each.closed; });
    all.erase(done != all.end() ? done : std::ranges::find_if(all, is_alike));
  }
  const auto place = std::ranges::upper_bound(all, call.time, {}, &OutsideCall::time);
  all.insert(place, std::move(call));
}

bool may_be_same_endpoint(std::string_view one, std::string_view other) {
  const auto is_any = [](std::string_view end) { return end.starts_with("0.0.0.0:") || end.starts_with("[::]:"); };
  return !one.empty() && (one == other || ((is_any(one) || is_any(other)) && !other.empty() &&
                                           one.substr(one.rfind(':') + 1) == other.substr(other.rfind(':') + 1)));
}

}  // namespace tracegpu
