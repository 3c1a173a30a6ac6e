#include "recording/reader.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstring>
#include <system_error>

#include "base/error.h"
#include "base/text.h"
#include "recording/codec.h"
#include "recording/foreign_files.h"
#include "recording/lines.h"

namespace tracegpu {
namespace {

using Status = ByteStream::Status;

constexpr char unknown_values[] = "unknown-values";
constexpr std::size_t max_header_size = 1 << 20;
constexpr std::size_t max_line_size = 64 << 20;
// Inside a string its quotes would be escaped, so this is found only in a header.
constexpr std::string_view header_key = "\"trace_gpu_recording\"";

[[noreturn]] void refuse(const std::string& name, const std::string& why) {
  throw Error(ExitStatus::failed, fmt::format("cannot read {}: {}", name, why));
}

[[noreturn]] void refuse_size(const std::string& name, std::uint64_t limit) {
  refuse(name, fmt::format("it unpacks to more than {}, which is the limit for one file", format_size(limit)));
}

std::size_t find_header_key(std::string_view text, std::size_t from = 0) {
  const void* found = memmem(text.data() + from, text.size() - from, header_key.data(), header_key.size());
  return found == nullptr ? std::string_view::npos : static_cast<const char*>(found) - text.data();
}

Fd open_input(const std::string& path) {
  Fd file = open_file(path, O_RDONLY);
  if (!file) refuse(path, reason());
  return file;
}

std::string start_of(int file) {
  ByteStream bytes(file);
  std::string start;
  while (start.size() < max_header_size) {
    const ByteStream::Block block = bytes.next();
    if (block.status != Status::text) break;
    start += block.text;
  }
  return start;
}

// The file is read twice, so what comes from a pipe is kept in memory.
Fd seekable(Fd file, const std::string& name, std::uint64_t limit) {
  if (char none = 0; pread(file.get(), &none, 0, 0) == 0) return file;
  Fd copy(memfd_create("recording", MFD_CLOEXEC));
  std::string block(1 << 16, '\0');
  for (std::uint64_t total = 0; total <= limit;) {
    const ssize_t size = TEMP_FAILURE_RETRY(read(file.get(), block.data(), block.size()));
    if (size < 0 || !write_all(copy.get(), std::string_view(block).substr(0, size))) refuse(name, reason());
    // What is no recording, such as /dev/zero, is not read to its end.
    const bool time_to_look = total < 2 * max_header_size && total + size >= 2 * max_header_size;
    if (size == 0 || (time_to_look && find_header_key(start_of(copy.get())) == std::string_view::npos)) return copy;
    total += size;
  }
  refuse_size(name, limit);
}

// Unpacking takes a small part of the time that parsing does, so a file past the limit is refused before any of that.
std::size_t count_headers(int file, const std::string& name, std::uint64_t limit) {
  ByteStream bytes(file);
  std::size_t headers = 0;
  std::uint64_t total = 0;
  std::string text;
  for (ByteStream::Block block = bytes.next(); block.status != Status::end; block = bytes.next()) {
    if ((total += block.text.size()) > limit) refuse_size(name, limit);
    text.erase(0, text.size() - std::min(text.size(), header_key.size() - 1));
    text += block.text;
    for (std::size_t at = 0; (at = find_header_key(text, at)) != std::string_view::npos; at++) headers++;
  }
  return headers;
}

// A recording that was cut inside a line leaves that line's start before the next header.
std::optional<std::string_view> header_in(std::string_view line) {
  if (find_header_key(line) == std::string_view::npos) return std::nullopt;
  if (declared_format(line)) return line;
  const std::size_t start = line.rfind("{\"architecture\":");
  if (start != std::string_view::npos && declared_format(line.substr(start))) return line.substr(start);
  return std::nullopt;
}

Header header_from(std::string_view line, const std::string& name) {
  const std::int64_t format = declared_format(line).value_or(0);
  if (format > recording_format) {
    refuse(name, fmt::format("it has format {}, and this trace-gpu reads up to {}: use a newer version", format,
                             recording_format));
  }
  if (format < 1) refuse(name, fmt::format("its header declares format {}, which does not exist", format));
  try {
    return decode_header(line);
  } catch (const MalformedLine& malformed) {
    refuse(name, fmt::format("its header is damaged ({})", malformed.what()));
  }
}

}  // namespace

class RecordingReader::Source {
 public:
  Source(Fd from, std::string called, std::uint64_t limit)
      : name(std::move(called)), file(seekable(std::move(from), name, limit)) {}

  Lines::Line next_line(std::size_t limit) {
    try {
      return lines.next(limit);
    } catch (const std::system_error& error) {
      refuse(name, reason(error.code().value()));
    }
  }

  std::string first_line() {
    Lines::Line line;
    try {
      line = next_line(max_header_size);
    } catch (const MalformedLine&) {
      // The diagnosis below says what such a file is.
      line.status = Status::text;
    }
    if (line.status == Status::end) refuse(name, "it is empty");
    if (line.status == Status::cut) refuse(name, "it is cut short before its first line");
    if (line.status == Status::corrupt) refuse(name, "it is damaged before the end of its first line");
    if (!declared_format(line.text)) refuse(name, why_not_a_recording(start_of(file.get())));
    return std::string(line.text);
  }

  const std::string name;
  const Fd file;
  Lines lines{file.get()};
  std::size_t headers = 0;
  std::string next_header;  // once `next` has come upon it
};

RecordingReader::RecordingReader(const std::string& path) : RecordingReader(open_input(path), path) {}

RecordingReader::RecordingReader(Fd file, std::string name, std::uint64_t size_limit)
    : source_(std::make_unique<Source>(std::move(file), std::move(name), size_limit)) {
  header_ = header_from(source_->first_line(), source_->name);
  try {
    source_->headers = count_headers(source_->file.get(), source_->name, size_limit);
  } catch (const std::system_error& error) {
    refuse(source_->name, reason(error.code().value()));
  }
}

RecordingReader::~RecordingReader() = default;

bool RecordingReader::holds_several() const { return source_->headers > 1; }

std::string RecordingReader::name() const {
  return holds_several() ? fmt::format("recording {} of {}", position_in_file_, source_->name) : source_->name;
}

std::optional<Event> RecordingReader::next() {
  const Lines& lines = source_->lines;
  const auto stop = [&](std::string damage) {
    damage_ = std::move(damage);
    over_ = true;
  };
  const auto cut_after = [](std::uint64_t line) { return fmt::format("is cut short after line {}", line); };
  while (!over_) {
    Lines::Line line{.has_newline = true};
    try {
      line = source_->next_line(max_line_size);
      if (line.status == Status::corrupt) {
        stop(fmt::format("is damaged after line {}", lines.number()));
      } else if (line.status != Status::text) {
        stop(line.status == Status::cut || !saw_end_ ? cut_after(lines.number()) : "");
      } else if (const auto header = holds_several() ? header_in(line.text) : std::nullopt) {
        source_->next_header = *header;
        stop(saw_end_ ? "" : cut_after(lines.number() - 1));
      } else if (std::optional<Event> event = decode_event(line.text)) {
        if (const auto* end = std::get_if<TraceEnded>(&event->what)) saw_end_ = !end->reason.empty();
        last_time_ = event->time;
        return event;
      } else {
        skipped_++;
      }
    } catch (const UnknownValue&) {
      // The rules reason from events of this kind, so they must know that one is missing.
      skipped_++;
      return Event{.time = last_time_, .what = Lost{unknown_values, ++with_unknown_values_}};
    } catch (const MalformedLine& malformed) {
      stop(line.has_newline ? fmt::format("is damaged at line {} ({})", lines.number(), malformed.what())
                            : cut_after(lines.number() - 1));
    }
  }
  return std::nullopt;
}

std::vector<std::string> RecordingReader::warnings(std::string_view product) const {
  std::vector<std::string> lines;
  if (skipped_ > 0) {
    lines.push_back(fmt::format("{} has {} that only a newer trace-gpu can read; {} leaves {} out", name(),
                                count_of(skipped_, "event"), product, skipped_ == 1 ? "it" : "them"));
  }
  if (!damage_.empty()) lines.push_back(fmt::format("{} {}; {} covers what comes before", name(), damage_, product));
  return lines;
}

bool RecordingReader::next_recording() {
  while (source_->next_header.empty() && position_in_file_ < source_->headers) {
    try {
      const Lines::Line line = source_->next_line(max_line_size);
      if (line.status == Status::end) break;
      source_->next_header = header_in(line.text).value_or("");
    } catch (const MalformedLine&) {
      continue;  // What lies between the damage and the next header is of no use.
    }
  }
  if (source_->next_header.empty()) return false;
  position_in_file_++;
  header_ = header_from(std::exchange(source_->next_header, {}), name());
  damage_.clear();
  saw_end_ = over_ = false;
  skipped_ = with_unknown_values_ = 0;
  last_time_ = {};
  return true;
}

bool starts_as_recording(const std::string& path) {
  const Fd file = open_file(path, O_RDONLY | O_NONBLOCK);
  try {
    return file && declared_format(Lines(file.get()).next(max_header_size).text);
  } catch (const std::runtime_error&) {
    return false;
  }
}

Recording read_recording(RecordingReader& reader) {
  Timeline timeline(reader.header());
  while (const auto event = reader.next()) timeline.apply(*event);
  return {std::move(timeline), reader.damage()};
}

Recording read_recording(const std::string& path) {
  RecordingReader reader(path);
  return read_recording(reader);
}

}  // namespace tracegpu
