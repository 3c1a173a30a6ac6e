// Writes a recording: zstd frames of JSON Lines.
#pragma once

#include <string>

#include "base/handles.h"
#include "timeline/events.h"

namespace tracegpu {

// A failure to write is remembered, not thrown: the trace and its reports go on without the file.
class RecordingWriter {
 public:
  RecordingWriter(Fd file, const Header& header);

  void add(const Event& event);
  // Ends a frame. All that was added is then readable, whatever happens to this process.
  void flush();

  std::uint64_t size() const { return size_; }
  // The errno of the first failed write, or 0.
  int error() const { return error_; }

 private:
  Fd file_;
  std::string lines_;
  std::uint64_t size_ = 0;
  int error_ = 0;
};

}  // namespace tracegpu
