#include "recording/reader.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>
#include <zstd.h>

#include "base/error.h"
#include "base/handles.h"
#include "recording/codec.h"

namespace tracegpu {
namespace {

constexpr std::size_t max_header_size = 1 << 20;
constexpr std::size_t max_line_size = 64 << 20;

class Lines {
 public:
  explicit Lines(Fd file) : file_(std::move(file)) {}

  // None at the end of the file, or of its sound part. The view lasts until the next call.
  std::optional<std::string_view> next(std::size_t limit) {
    std::size_t searched = start_;
    while (true) {
      const std::size_t end = text_.find('\n', searched);
      if (end != std::string::npos) {
        const std::size_t start = std::exchange(start_, end + 1);
        return std::string_view(text_).substr(start, end - start);
      }
      text_.erase(0, std::exchange(start_, 0));
      searched = text_.size();
      if (text_.size() > limit) throw MalformedLine(fmt::format("it is longer than {} MiB", limit >> 20));
      if (!decompress_more()) return std::nullopt;
    }
  }

  std::uint64_t bytes_read() const { return bytes_read_; }
  bool corrupt() const { return corrupt_; }
  bool inside_frame() const { return inside_frame_; }
  int read_error() const { return read_error_; }

 private:
  bool decompress_more() {
    if (input_.pos == input_.size && !output_was_full_) {
      const ssize_t size = read(file_.get(), compressed_.data(), compressed_.size());
      if (size < 0) read_error_ = errno;
      if (size <= 0) return false;
      bytes_read_ += size;
      input_ = {compressed_.data(), static_cast<std::size_t>(size), 0};
    }
    ZSTD_outBuffer output{block_.data(), block_.size(), 0};
    const std::size_t result = ZSTD_decompressStream(decompressor_.get(), &output, &input_);
    corrupt_ = ZSTD_isError(result) != 0;
    inside_frame_ = result != 0;
    output_was_full_ = output.pos == output.size && inside_frame_;
    text_.append(block_.data(), output.pos);
    return !corrupt_;
  }

  Fd file_;
  Owned<ZSTD_DCtx, ZSTD_freeDCtx> decompressor_{ZSTD_createDCtx()};
  std::string compressed_ = std::string(ZSTD_DStreamInSize(), '\0');
  std::string block_ = std::string(ZSTD_DStreamOutSize(), '\0');
  ZSTD_inBuffer input_{};
  std::string text_;
  std::size_t start_ = 0;
  std::uint64_t bytes_read_ = 0;
  int read_error_ = 0;
  bool output_was_full_ = false;
  bool inside_frame_ = false;
  bool corrupt_ = false;
};

[[noreturn]] void refuse(const std::string& path, const std::string& why) {
  throw Error(ExitStatus::failed, fmt::format("cannot read {}: {}", path, why));
}

Header read_header(Lines& lines, const std::string& path) {
  const std::string foreign = "it is not a trace-gpu recording";
  try {
    const auto line = lines.next(max_header_size);
    if (lines.read_error() != 0) refuse(path, reason(lines.read_error()));
    if (lines.bytes_read() == 0) refuse(path, "it is empty");
    if (!line)
      refuse(path, lines.inside_frame() && !lines.corrupt() ? "it is cut short before its first line" : foreign);
    const auto format = declared_format(*line);
    if (!format || *format < 1) refuse(path, foreign);
    if (*format > recording_format) {
      refuse(path, fmt::format("it has format {}, and this trace-gpu reads up to {}: use a newer version", *format,
                               recording_format));
    }
    return decode_header(*line);
  } catch (const MalformedLine&) {
    refuse(path, foreign);
  }
}

}  // namespace

struct RecordingReader::Source {
  std::string path;
  Lines lines;
  std::uint64_t lines_read = 1;
  bool saw_end = false;
};

RecordingReader::RecordingReader(const std::string& path) {
  Fd file = open_file(path, O_RDONLY);
  if (!file) refuse(path, reason());
  source_ = std::make_unique<Source>(Source{path, Lines(std::move(file))});
  header_ = read_header(source_->lines, path);
}

RecordingReader::~RecordingReader() = default;

std::optional<Event> RecordingReader::next() {
  auto& [path, lines, lines_read, saw_end] = *source_;
  try {
    while (const auto line = lines.next(max_line_size)) {
      std::optional<Event> event = decode_event(*line);
      lines_read++;
      if (!event) continue;
      if (const auto* end = std::get_if<TraceEnded>(&event->what)) saw_end = !end->reason.empty();
      return event;
    }
  } catch (const MalformedLine& malformed) {
    damage_ = fmt::format("is damaged at line {} ({})", lines_read + 1, malformed.what());
    return std::nullopt;
  }
  if (lines.read_error() != 0) refuse(path, reason(lines.read_error()));
  if (lines.corrupt()) {
    damage_ = fmt::format("is damaged after line {}", lines_read);
  } else if (lines.inside_frame() || !saw_end) {
    damage_ = fmt::format("is cut short after line {}", lines_read);
  }
  return std::nullopt;
}

Recording read_recording(const std::string& path) {
  RecordingReader reader(path);
  Timeline timeline(reader.header());
  while (const auto event = reader.next()) timeline.apply(*event);
  return {std::move(timeline), reader.damage()};
}

}  // namespace tracegpu
