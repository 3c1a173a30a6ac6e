#include "render/perfetto/canvas.h"

#include <fmt/core.h>

#include <protozero/pbf_writer.hpp>
#include <utility>

#include "render/perfetto/fields.h"

namespace tracegpu {
namespace {

using namespace perfetto;
using protozero::pbf_writer;

constexpr std::size_t buffer_size = 256 << 10;
constexpr std::size_t most_interned_names = 1 << 14;

// Sorted by it, those that failed come first, and the rest go by job and rank.
std::string label_of(const Lane& lane, const ProcessFacts& facts) {
  std::string label;
  if (!facts.incident.empty()) label += fmt::format("!! {}: ", facts.incident);
  if (!facts.job_id.empty() && !facts.host.empty()) label += fmt::format("job {} ", facts.job_id);
  if (!facts.part.empty()) label += facts.part + " ";
  if (!facts.host.empty()) label += facts.host + " ";
  return label + lane.name;
}

pbf_writer begin_event(std::string& message, LaneId lane, event::Type type) {
  pbf_writer fields(message);
  fields.add_enum(event::type, type);
  fields.add_uint64(event::track_uuid, number(lane));
  return fields;
}

}  // namespace

// Perfetto knows a process by its pid alone. Real ones have at most seven digits, so the recording's number goes in
// front, for as long as that fits.
std::int32_t PerfettoCanvas::id_for(std::size_t recording, std::int32_t real) {
  constexpr std::int32_t stride = 10'000'000;
  constexpr std::int32_t prefixes = 200;
  if (recording < prefixes && real > 0 && real < stride) return static_cast<std::int32_t>(recording) * stride + real;
  const auto spare = prefixes * stride + static_cast<std::int32_t>(spare_ids_.size());
  return spare_ids_.try_emplace({recording, real}, spare).first->second;
}

void PerfettoCanvas::describe(const Lane& lane) {
  // Perfetto opens with its groups folded, so the name of this one must say where to look.
  const auto overviews = id_of<std::uint64_t>(LaneKind::overview);
  if (lane.kind == LaneKind::overview && !std::exchange(has_overviews_, true)) {
    pbf_writer group(message_);
    group.add_uint64(track::uuid, overviews);
    group.add_string(track::name, "Start here: incidents and warnings");
    add_packet(lane.since, packet::track_descriptor);
  }
  pbf_writer fields(message_);
  fields.add_uint64(track::uuid, number(lane.id));
  if (lane.kind == LaneKind::process) {
    pbf_writer described(fields, track::process);
    described.add_int32(process::pid, id_for(lane.recording, number(lane.pid)));
    // Perfetto keeps the first name that a process is given.
    if (lane.facts) described.add_string(process::name, label_of(lane, *lane.facts));
  } else if (lane.kind == LaneKind::thread) {
    pbf_writer described(fields, track::thread);
    described.add_int32(thread::pid, id_for(lane.recording, number(lane.pid)));
    described.add_int32(thread::tid, id_for(lane.recording, number(lane.tid)));
    described.add_string(thread::name, lane.name);
  } else {
    fields.add_string(track::name, lane.name);
    fields.add_uint64(track::parent_uuid, lane.kind == LaneKind::overview ? overviews : number(lane.process));
    if (lane.kind == LaneKind::counter || lane.kind == LaneKind::byte_counter) {
      pbf_writer(fields, track::counter)
          .add_enum(counter::unit, lane.kind == LaneKind::counter ? counter::count : counter::bytes);
    }
  }
  add_packet(lane.since, packet::track_descriptor);
}

void PerfettoCanvas::draw(Mark mark) {
  if (names_.size() >= most_interned_names) {
    for (Interned* table : {&categories_, &names_, &detail_names_}) table->clear();
    starts_afresh_ = true;
  }
  pbf_writer fields = begin_event(message_, mark.lane, mark.end ? event::slice_begin : event::instant);
  fields.add_uint64(event::category_iids, intern(categories_, interned::categories, mark.category));
  fields.add_uint64(event::name_iid, intern(names_, interned::names, mark.name));
  for (const ArrowId arrow : mark.arrows) fields.add_fixed64(event::flow_ids, number(arrow));
  for (const Detail& detail : mark.details) {
    const auto* lines = std::get_if<std::vector<std::string>>(&detail.value);
    if (lines != nullptr && lines->empty()) continue;
    pbf_writer argument(fields, event::annotations);
    argument.add_uint64(annotation::name_iid, intern(detail_names_, interned::annotation_names, detail.name));
    if (lines != nullptr) {
      for (const std::string& line : *lines)
        pbf_writer(argument, annotation::array_values).add_string(annotation::string_value, line);
    } else if (const auto* text = std::get_if<std::string>(&detail.value)) {
      argument.add_string(annotation::string_value, *text);
    } else {
      argument.add_int64(annotation::int_value, std::get<std::int64_t>(detail.value));
    }
  }
  add_packet(mark.begin, packet::track_event);
  if (!mark.end) return;
  begin_event(message_, mark.lane, event::slice_end);
  add_packet(*mark.end, packet::track_event);
}

void PerfettoCanvas::count(LaneId lane, WallTime time, std::int64_t value) {
  begin_event(message_, lane, event::counter).add_int64(event::counter_value, value);
  add_packet(time, packet::track_event);
}

std::uint64_t PerfettoCanvas::intern(Interned& table, std::uint32_t field, std::string_view text) {
  if (const auto known = table.find(text); known != table.end()) return known->second;
  const std::uint64_t id = table.size() + 1;
  table.emplace(text, id);
  pbf_writer strings(new_strings_);
  pbf_writer entry(strings, field);
  entry.add_uint64(interned::iid, id);
  entry.add_string(interned::text, text.data(), text.size());
  return id;
}

void PerfettoCanvas::add_packet(WallTime time, std::uint32_t field) {
  {
    pbf_writer file(buffer_);
    pbf_writer fields(file, trace::packet);
    fields.add_uint64(packet::timestamp, time.time_since_epoch().count());
    fields.add_uint32(packet::sequence_id, 1);
    fields.add_uint32(packet::sequence_flags, std::exchange(starts_afresh_, false) ? packet::incremental_state_cleared
                                                                                   : packet::needs_incremental_state);
    if (!new_strings_.empty()) fields.add_message(packet::interned_data, new_strings_);
    fields.add_message(field, message_);
  }
  new_strings_.clear();
  message_.clear();
  if (buffer_.size() >= buffer_size) flush();
}

void PerfettoCanvas::flush() {
  write_(buffer_);
  buffer_.clear();
}

}  // namespace tracegpu
