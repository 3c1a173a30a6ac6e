// What a timeline is drawn on. A Chart decides what to show, and each format implements this to write it down.
#pragma once

#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "timeline/wall_time.h"

namespace tracegpu {

// Both are unique across all the recordings on a canvas.
enum class LaneId : std::uint64_t {};
enum class ArrowId : std::uint64_t {};

enum class LaneKind {
  overview,  // belongs to no process
  process,
  thread,
  cuda,
  counter,
  byte_counter,
};

struct ProcessFacts {
  LaneId parent{};
  std::string host;  // empty unless there are several recordings
  std::string job_id;
  std::optional<int> rank;
  std::string part;  // that it plays in its job: "rank 1", "under rank 1", "rank 1's loader worker"; often empty
  std::string command;
  std::string ending;    // "exit 1"; empty if it outlived the trace
  std::string incident;  // "SIGSEGV", if it had one
};

// The spans of one lane never overlap. Overview or CUDA lanes of one name and owner are shown as the rows of one.
struct Lane {
  LaneId id{};
  LaneKind kind = LaneKind::overview;
  std::string name;
  WallTime since;
  std::size_t recording = 0;
  LaneId process{};  // its own id, for a process
  Pid pid{};
  Tid tid{};
  // A process is described twice: as it starts, and with these once nothing can change its name.
  std::optional<ProcessFacts> facts;
};

struct Detail {
  std::string name;
  std::variant<std::int64_t, std::string, std::vector<std::string>> value;
};

// A span of time, or an instant.
struct Mark {
  LaneId lane{};
  std::string_view category;  // a literal; docs/reference/formats.md lists them
  std::string name;
  WallTime begin;
  std::optional<WallTime> end;
  std::vector<Detail> details;
  // An arrow joins the two marks that have its id, from the one that begins first. On a tie, that is the one drawn
  // first. The second may never come.
  std::vector<ArrowId> arrows;
  std::string anchor;  // by which a page links to it
};

// Marks come in no order of time, but always after their lane. A lane is described again when its name changes.
class Canvas {
 public:
  virtual ~Canvas() = default;

  virtual void describe(const Lane& lane) = 0;
  virtual void draw(Mark mark) = 0;
  virtual void count(LaneId lane, WallTime time, std::int64_t value) = 0;
};

// Equal parts give an equal id, so nothing need be remembered of a lane to find it again. It is never 0.
template <class Id, class... Parts>
Id id_of(Parts... parts) {
  std::uint64_t hash = 0;
  for (const std::uint64_t part : {static_cast<std::uint64_t>(parts)...}) {
    hash = (hash ^ part) + 0x9e3779b97f4a7c15;
    hash = (hash ^ hash >> 30) * 0xbf58476d1ce4e5b9;
    hash = (hash ^ hash >> 27) * 0x94d049bb133111eb;
    hash ^= hash >> 31;
  }
  return Id{hash >> 1 | 1};
}

}  // namespace tracegpu
