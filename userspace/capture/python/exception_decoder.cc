#include "capture/python/exception_decoder.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/bytes.h"
#include "base/text.h"
#include "capture/secrets/mask.h"
#include "timeline/python/frame.h"

namespace tracegpu {
namespace {

std::string read_text(const tg_python_bytes& place, const RawStack& memory) {
  return decode_python_text({memory.read(Address{place.address}, place.size), static_cast<int>(place.width)});
}

std::string text_of_value(const tg_python_value& value, const RawStack& memory) {
  if (value.is_integer != 0) return std::to_string(value.integer);
  const std::string type = valid_utf8(text_in(value.type));
  if (value.start.width == 0) return type == "NoneType" ? "" : "<" + type + ">";
  std::string start = read_text(value.start, memory);
  if (value.end.size == 0) return start;
  // A word that is cut could be part of a secret that no longer looks like one.
  std::string end = read_text(value.end, memory);
  start.erase(std::min(start.find_last_of(" \n"), start.size()));
  end.erase(0, std::min(end.find('\n'), end.find(' ', end.find(' ') + 1)));
  return start + "\n[...]" + end;
}

// As near to str() as the arguments alone allow.
std::string text_of_arguments(std::string_view type, const std::vector<tg_python_value>& arguments,
                              const RawStack& memory) {
  std::vector<std::string> parts;
  std::string path;
  for (const tg_python_value& each : arguments)
    (each.is_path != 0 ? path : parts.emplace_back()) = text_of_value(each, memory);
  if (parts.empty()) return {};
  const auto is_text = [&](std::size_t index) { return arguments[index].start.width != 0; };
  // A subclass of str may have a repr of its own, as that of torch's DataLoader does.
  if (type == "KeyError" && parts.size() == 1 && text_in(arguments[0].type) == "str") return "'" + parts[0] + "'";
  if (type == "CalledProcessError" && arguments[0].is_integer != 0) {
    const int status = arguments[0].integer;
    return status < 0 ? fmt::format("a command died with signal {}", -status)
                      : fmt::format("a command returned exit status {}", status);
  }
  if (type == "TimeoutExpired" && !is_text(0)) return "a command timed out";
  if (type.ends_with("Error") && parts.size() == 2 && arguments[0].is_integer != 0 && is_text(1))
    return fmt::format("[Errno {}] {}{}", parts[0], parts[1], path.empty() ? "" : ": '" + path + "'");
  while (parts.size() > 1 && !is_text(parts.size() - 1) && arguments[parts.size() - 1].is_integer == 0)
    parts.pop_back();
  return fmt::format("{}", fmt::join(parts, ", "));
}

std::string trimmed_and_masked(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(" \r\n"), text.size()));
  return valid_utf8(with_secrets_masked(text.substr(0, text.find_last_not_of(" \r\n") + 1)));
}

}  // namespace

ExceptionDecoder::Gathered& ExceptionDecoder::current(const tg_header& header) {
  auto& chain = chains_[{header.time, header.tid}];
  return chain.empty() || chain.back().exception ? chain.emplace_back() : chain.back();
}

void ExceptionDecoder::on_entry(const tg_python_frame& record) { current(record.header).entries.push_back(record); }
void ExceptionDecoder::on(const tg_python_value& record) { current(record.header).arguments.push_back(record); }
void ExceptionDecoder::on(const tg_exception& record) { current(record.header).exception = record; }

ExceptionSeen ExceptionDecoder::complete(const tg_occasion& record, const RawStack& memory) {
  constexpr Occasion occasions[] = {Occasion::uncaught, Occasion::handled, Occasion::exit_call, Occasion::pickled};
  constexpr ChainLink links[] = {ChainLink::none, ChainLink::cause, ChainLink::context, ChainLink::member};
  ExceptionSeen seen{.time = time_from_ns(record.header.time),
                     .tid = Tid(record.header.tid),
                     .occasion = occasions[record.occasion % std::size(occasions)]};
  const auto minor = static_cast<int>(record.minor);
  if (memory.python) {
    for (const RawPythonFrame& frame : memory.python->frames) {
      if (!frame.is_shim) seen.stack.frames.push_back(decode_python_frame(minor, frame));
    }
    seen.stack.cut = memory.python->why_short;
    seen.stack.python = PythonState{};
  }
  const auto chain = chains_.extract({record.header.time, record.header.tid});
  if (!chain) return seen;
  for (const auto& [arguments, entries, last] : chain.mapped()) {
    if (!last) break;
    PythonException& exception = seen.chain.emplace_back();
    exception.type = valid_utf8(text_in(last->type));
    exception.text = trimmed_and_masked(text_of_arguments(exception.type, arguments, memory));
    exception.link = links[last->link % std::size(links)];
    std::vector<Frame>& frames = exception.traceback.frames;
    for (const tg_python_frame& entry : entries) {
      frames.push_back(decode_python_frame(minor, raw_frame_of(entry, memory)));
      if (frames.size() == last->gap_after) frames.push_back(python_gap("the middle of the traceback is left out"));
    }
    if (last->is_whole == 0) frames.push_back(python_gap("the innermost frames of the traceback could not be read"));
    std::ranges::reverse(frames);
    exception.traceback.python = PythonState{};
  }
  return seen;
}

void ExceptionDecoder::forget_before(Time time) {
  std::erase_if(chains_, [&](const auto& entry) { return time_from_ns(entry.first.first) < time; });
}

}  // namespace tracegpu
