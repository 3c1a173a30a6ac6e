#include "render/html/canvas.h"

#include <algorithm>
#include <unordered_set>

namespace tracegpu {
namespace {

constexpr std::size_t most_routine_marks = 100'000;

bool is_life(const Mark& mark) { return mark.category == "process" || mark.category == "thread"; }

bool is_diagnosis(const Mark& mark) {
  return mark.category == "incident" || mark.category == "evidence" || mark.category == "state" ||
         mark.category == "gap" || mark.category == "xid" || mark.category == "follower" || mark.category == "repeat";
}

}  // namespace

void HtmlCanvas::begin_recording() {
  shares_.emplace_back();
  share_size_ = most_routine_marks / shares_.size();
  for (Share& share : shares_) cut_to_size(share);
}

void HtmlCanvas::cut_to_size(Share& share) {
  while (share.samples.size() > share_size_) share.samples.pop_front();
  for (; share.routine.size() > share_size_; left_out_++) {
    share.cut = std::max(share.cut, share.routine.front().begin);
    share.routine.pop_front();
  }
}

void HtmlCanvas::describe(const Lane& lane) { lanes_[lane.id] = lane; }

void HtmlCanvas::draw(Mark mark) {
  const auto lane = lanes_.find(mark.lane);
  // Events that are out of order can name a process that never had a lane.
  if (lane == lanes_.end()) return;
  // The page's cards hold what these say, and it draws a chain's arrows from there.
  if (mark.category == "summary" || mark.category == "chain") return;
  if (is_life(mark)) {
    lives_.push_back(std::move(mark));
  } else if (is_diagnosis(mark)) {
    diagnosis_.push_back(std::move(mark));
  } else {
    Share& share = shares_.at(lane->second.recording);
    share.routine.push_back(std::move(mark));
    cut_to_size(share);
  }
}

void HtmlCanvas::count(LaneId lane, WallTime time, std::int64_t value) {
  Share& share = shares_.at(lanes_.at(lane).recording);
  share.samples.push_back({lane, time, value});
  cut_to_size(share);
}

HtmlCanvas::Content HtmlCanvas::take() {
  Content content{.marks = std::move(diagnosis_), .left_out = left_out_};
  for (Share& share : shares_) {
    std::ranges::move(share.routine, std::back_inserter(content.marks));
    std::ranges::move(share.samples, std::back_inserter(content.samples));
  }
  std::unordered_set<LaneId> used;
  const auto use = [&](LaneId id) { used.insert({id, lanes_.at(id).process}); };
  for (const Mark& mark : content.marks) use(mark.lane);
  for (const Sample& sample : content.samples) use(sample.lane);
  // A thread that was over before the marks that remain goes with its own.
  for (Mark& life : lives_) {
    if (!used.contains(life.lane) && life.end < shares_[lanes_.at(life.lane).recording].cut) continue;
    use(life.lane);
    content.marks.push_back(std::move(life));
  }
  for (auto& [id, lane] : lanes_) {
    if (used.contains(id)) content.lanes.push_back(std::move(lane));
  }
  std::ranges::sort(content.lanes, {}, [](const Lane& lane) { return std::tuple(lane.since, lane.tid, lane.id); });
  return content;
}

}  // namespace tracegpu
