// Reads a recording.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "timeline/timeline.h"

namespace tracegpu {

// Gives the events one at a time, and keeps none.
class RecordingReader {
 public:
  // Throws if the file is not a recording that this version can read.
  explicit RecordingReader(const std::string& path);
  ~RecordingReader();

  const Header& header() const { return header_; }
  // None at the end of the file, or of its sound part.
  std::optional<Event> next();
  // Once `next` has given none: one line on why it stopped early. Empty if the file is whole.
  const std::string& damage() const { return damage_; }

 private:
  struct Source;

  std::unique_ptr<Source> source_;
  Header header_;
  std::string damage_;
};

struct Recording {
  Timeline timeline;
  std::string damage;  // one line on why it stops early; empty if it is whole
};

// Throws if the file is not a recording that this version can read. One that is cut or damaged is read up to there.
Recording read_recording(const std::string& path);

}  // namespace tracegpu
