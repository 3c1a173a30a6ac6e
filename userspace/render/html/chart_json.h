// Packs what was drawn into the page's data.
#pragma once

#include "render/html/canvas.h"
#include "render/html/page_data.h"

namespace tracegpu {

class ChartJson {
 public:
  explicit ChartJson(const HtmlCanvas::Content& content) : content_(content) {
    for (const Mark& mark : content.marks) origin_ = std::min(origin_, mark.begin);
    for (const auto& sample : content.samples) origin_ = std::min(origin_, sample.time);
    if (origin_ == WallTime::max()) origin_ = {};
    for (const Lane& lane : content.lanes) lanes_.emplace(lane.id, lanes_.size());
  }

  void write_to(PageData& data) {
    data.add("origin", seconds(origin_.time_since_epoch()));
    data.add("leftOut", content_.left_out);
    data.add_each("lanes", content_.lanes, [&](const Lane& each) { return lane(each); });
    data.add_each("marks", content_.marks, [&](const Mark& each) { return mark(each); });
    data.add_each("samples", content_.samples, [&](const HtmlCanvas::Sample& each) {
      return Json{index_of(each.lane), (each.time - origin_).count(), each.value};
    });
    data.add("arrows", arrows());
    data.add_each("texts", texts_, printable);
  }

  // Null for a lane that is not on the page.
  Json index_of(LaneId id) const { return lanes_.contains(id) ? Json(lanes_.at(id)) : Json(); }

 private:
  // The stacks of a thousand threads are mostly the same lines.
  std::size_t text(std::string_view words) {
    const auto [entry, added] = text_index_.try_emplace(words, texts_.size());
    if (added) texts_.push_back(words);
    return entry->second;
  }

  Json lane(const Lane& lane) const {
    constexpr const char* kinds[] = {"overview", "process", "thread", "cuda", "counter", "bytes"};
    Json json{{"kind", kinds[static_cast<std::size_t>(lane.kind)]},
              {"name", printable(lane.name)},
              {"process", index_of(lane.process)},
              {"id", lane.kind == LaneKind::thread ? number(lane.tid) : number(lane.pid)}};
    if (const auto& facts = lane.facts) {
      json["facts"] = {{"parent", index_of(facts->parent)},
                       {"host", printable(facts->host)},
                       {"job", printable(facts->job_id)},
                       {"rank", or_null(facts->rank)},
                       {"part", facts->part},
                       {"command", printable(facts->command)},
                       {"ending", facts->ending},
                       {"incident", printable(facts->incident)}};
    }
    return json;
  }

  Json detail(const Detail& detail) {
    const auto value = Overloaded{
        [](std::int64_t integer) { return Json(std::to_string(integer)); },
        [&](const std::string& words) { return Json(text(words)); },
        [&](const std::vector<std::string>& lines) {
          return array_of(lines, [&](const std::string& line) { return text(line); });
        },
    };
    return Json::array({text(detail.name), std::visit(value, detail.value)});
  }

  Json mark(const Mark& mark) {
    return {index_of(mark.lane),
            text(mark.category),
            text(mark.name),
            (mark.begin - origin_).count(),
            mark.end ? Json((*mark.end - mark.begin).count()) : Json(),
            array_of(mark.details, [&](const Detail& each) { return detail(each); }),
            mark.anchor};
  }

  // Lives come last, so on a tie the earlier in the list is still the one that was drawn first.
  Json arrows() const {
    Json pairs = Json::array();
    std::unordered_map<ArrowId, std::size_t> first_ends;
    const auto& marks = content_.marks;
    for (std::size_t i = 0; i < marks.size(); i++) {
      for (const ArrowId arrow : marks[i].arrows) {
        const auto [entry, added] = first_ends.try_emplace(arrow, i);
        const std::size_t other = entry->second;
        if (!added) pairs.push_back(marks[i].begin < marks[other].begin ? Json{i, other} : Json{other, i});
      }
    }
    return pairs;
  }

  const HtmlCanvas::Content& content_;
  WallTime origin_ = WallTime::max();
  std::unordered_map<LaneId, std::size_t> lanes_;
  std::unordered_map<std::string_view, std::size_t> text_index_;
  std::vector<std::string_view> texts_;
};

}  // namespace tracegpu
