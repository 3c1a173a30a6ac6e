#include "capture/xid_log.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <charconv>

#include "base/text.h"

namespace tracegpu {
namespace {

using namespace std::chrono_literals;

bool skip(std::string_view& text, std::string_view start) {
  if (!text.starts_with(start)) return false;
  text.remove_prefix(start.size());
  return true;
}

std::string_view take_until(std::string_view& text, std::string_view end) {
  const std::string_view taken = text.substr(0, text.find(end));
  text.remove_prefix(std::min(text.size(), taken.size() + end.size()));
  return taken;
}

std::optional<int> whole_number(std::string_view text) {
  int value = 0;
  const auto parsed = std::from_chars(text.begin(), text.end(), value);
  return parsed.ec == std::errc{} && parsed.ptr == text.end() ? std::optional(value) : std::nullopt;
}

}  // namespace

std::optional<GpuXid> parse_xid(std::string_view line) {
  if (!skip(line, "NVRM: Xid (")) return std::nullopt;
  skip(line, "PCI:");
  GpuXid xid{.gpu = valid_utf8(take_until(line, "): "))};
  const auto code = whole_number(take_until(line, ", "));
  if (!code) return std::nullopt;
  xid.code = *code;
  if (skip(line, "pid=")) {
    if (const int pid = whole_number(take_until(line, ", ")).value_or(0); pid > 0) xid.process = Pid{pid};
  }
  if (skip(line, "name=")) xid.name = valid_utf8(take_until(line, ", "));
  if (!xid.process) xid.name.clear();
  xid.text = valid_utf8(line);
  return xid;
}

XidLog::XidLog() : log_(open_file("/dev/kmsg", O_RDONLY | O_NONBLOCK)) {
  if (log_) lseek(log_.get(), 0, SEEK_END);
}

void XidLog::drain(Time now, std::vector<Captured>& out) {
  constexpr int most_lines = 4096;
  std::array<char, 8192> buffer;
  for (int i = 0; i < most_lines && log_; i++) {
    const ssize_t size = read(log_.get(), buffer.data(), buffer.size());
    if (size < 0 && errno == EPIPE) continue;  // the log has overtaken us
    if (size <= 0) break;
    std::string_view record(buffer.data(), size);
    take_until(record, ";");
    if (auto xid = parse_xid(take_until(record, "\n"))) note(std::move(*xid), now, out);
  }
  if (now - last_flush_ >= 1s) flush(now, out);
}

void XidLog::note(GpuXid xid, Time now, std::vector<Captured>& out) {
  constexpr std::size_t most = 256;
  const auto same = std::ranges::find_if(recent_, [&](const Folded& known) {
    return known.xid.code == xid.code && known.xid.gpu == xid.gpu && known.xid.process == xid.process;
  });
  if (same != recent_.end()) {
    same->xid.last = now;
    same->xid.count++;
    return;
  }
  if (recent_.size() == most) recent_.erase(recent_.begin());
  xid.first = xid.last = now;
  xid.count = 1;
  recent_.push_back({xid, 1});
  out.push_back({.event = {.time = now, .what = std::move(xid)}});
}

void XidLog::flush(Time now, std::vector<Captured>& out) {
  last_flush_ = now;
  for (Folded& known : recent_) {
    if (std::exchange(known.told, known.xid.count) != known.xid.count)
      out.push_back({.event = {.time = now, .what = known.xid}});
  }
  std::erase_if(recent_, [&](const Folded& known) { return now - known.xid.last > 60s; });
}

}  // namespace tracegpu
