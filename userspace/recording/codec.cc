#include "recording/codec.h"

#include "recording/schema.h"

namespace tracegpu {
namespace {

using schema::Json;
using schema::Parsed;

constexpr char format_key[] = "trace_gpu_recording";
constexpr int max_nesting = 32;

std::string to_line(const Json& json) { return json.dump(-1, ' ', false, Json::error_handler_t::replace) + '\n'; }

void check_nesting(std::string_view line) {
  // Most lines have too few brackets to need a closer look.
  if (std::ranges::count_if(line, [](char c) { return c == '[' || c == '{'; }) <= max_nesting) return;
  int depth = 0;
  bool quoted = false;
  for (std::size_t at = 0; at < line.size(); at++) {
    const char c = line[at];
    if (c == '\\') at++;
    if (c == '"') quoted = !quoted;
    if (quoted) continue;
    depth += static_cast<int>(c == '[' || c == '{') - static_cast<int>(c == ']' || c == '}');
    if (depth > max_nesting) throw MalformedLine("it is nested more than 32 deep");
  }
}

template <class Decode>
auto decode_line(std::string_view line, Decode decode) {
  check_nesting(line);
  using Pool = rapidjson::MemoryPoolAllocator<>;
  alignas(std::max_align_t) char memory[8192];
  Pool pool(memory, sizeof(memory));
  rapidjson::GenericDocument<rapidjson::UTF8<>, Pool, Pool> document(&pool, 1024, &pool);
  // The parser would take a NUL for the end.
  if (line.find('\0') != std::string_view::npos ||
      document.Parse<rapidjson::kParseValidateEncodingFlag>(line.data(), line.size()).HasParseError())
    throw MalformedLine("it is not JSON");
  return decode(document);
}

const Parsed& required(const Parsed& object, std::string_view name) {
  const Parsed* found = schema::member(object, name);
  schema::require(found != nullptr);
  return *found;
}

template <class Id>
Id id_in(const Parsed& object, std::string_view name) {
  const Parsed* found = schema::member(object, name);
  return found != nullptr ? schema::restore<Id>(*found) : Id{};
}

template <std::size_t... Index>
Event::What restore_alternative(std::size_t index, const Parsed& json, std::index_sequence<Index...> /*all*/) {
  constexpr std::array restorers{+[](const Parsed& from) {
    return Event::What(schema::restore<std::variant_alternative_t<Index, Event::What>>(from));
  }...};
  return restorers[index](json);
}

}  // namespace

std::string encode(const Header& header) {
  Json json = schema::save(header);
  json[format_key] = recording_format;
  return to_line(json);
}

std::string encode(const Event& event) {
  Json json = std::visit([](const auto& what) { return schema::save(what); }, event.what);
  json["event"] = schema::event_names[event.what.index()];
  json["t"] = schema::save(event.time);
  if (event.pid != Pid{}) json["pid"] = event.pid;
  if (event.tid != Tid{}) json["tid"] = event.tid;
  return to_line(json);
}

std::optional<std::int64_t> declared_format(std::string_view line) {
  try {
    return decode_line(line, [](const Parsed& json) { return schema::integer_of(required(json, format_key)); });
  } catch (const MalformedLine&) {
    return std::nullopt;
  }
}

Header decode_header(std::string_view line) { return decode_line(line, schema::restore<Header>); }

std::optional<Event> decode_event(std::string_view line) {
  return decode_line(line, [](const Parsed& json) -> std::optional<Event> {
    const auto* name = std::ranges::find(schema::event_names, schema::text_of(required(json, "event")));
    if (name == std::end(schema::event_names)) return std::nullopt;
    return Event{schema::restore<Time>(required(json, "t")), id_in<Pid>(json, "pid"), id_in<Tid>(json, "tid"),
                 restore_alternative(name - std::begin(schema::event_names), json,
                                     std::make_index_sequence<std::size(schema::event_names)>())};
  });
}

}  // namespace tracegpu
