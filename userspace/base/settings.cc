#include "base/settings.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <toml++/toml.h>
#include <unistd.h>

#include <arpa/inet.h>
#include <algorithm>
#include <set>

#include "base/error.h"
#include "base/handles.h"
#include "base/text.h"

namespace tracegpu {
namespace {

constexpr std::size_t most_bytes = 64 << 10;
constexpr std::size_t longest_line = 1024;  // which also bounds the nesting of a dotted key

[[noreturn]] void refuse(const std::string& path, std::size_t line, std::string_view why) {
  throw Error(ExitStatus::usage, fmt::format("{}:{}: {}", path, line, why));
}

std::string_view trimmed(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(" \t\r"), text.size()));
  return text.substr(0, text.find_last_not_of(" \t\r") + 1);
}

// People write `store_size = 2G`, which TOML wants in quotes. Each setting judges the unit. Lines keep their numbers.
std::string with_quantities_quoted(std::string_view text, const std::string& path) {
  std::string quoted;
  std::size_t number = 0;
  for (const std::string_view line : split(text, '\n')) {
    if (++number, line.size() > longest_line) refuse(path, number, "the line is longer than 1,024 bytes");
    const std::string_view code = line.substr(0, line.find('#'));
    const std::size_t equals = code.find('=');
    const std::string_view value = equals == std::string_view::npos ? "" : trimmed(code.substr(equals + 1));
    const bool is_quantity = value.find_first_of(".0123456789") == 0 && !value.starts_with("0x") &&
                             std::isalpha(static_cast<unsigned char>(value.back())) != 0;
    quoted += is_quantity ? fmt::format("{}= \"{}\"\n", code.substr(0, equals), value) : fmt::format("{}\n", line);
  }
  return quoted;
}

std::optional<std::string> as_text(const toml::node& node) {
  if (const auto* text = node.as_string()) return std::string(trimmed(text->get()));
  if (const auto* whole = node.as_integer()) return std::to_string(whole->get());
  if (const auto* real = node.as_floating_point()) return fmt::format("{}", real->get());
  if (const auto* flag = node.as_boolean()) return flag->get() ? "true" : "false";
  const auto* list = node.as_array();
  if (list == nullptr) return std::nullopt;
  std::vector<std::string> items;
  for (const toml::node& item : *list) {
    if (!item.is_string()) return std::nullopt;
    items.push_back(item.value_or(std::string()));
  }
  return fmt::format("{}", fmt::join(items, ","));
}

std::string known_keys(std::span<const Setting> settings) {
  std::string keys;
  for (const Setting& setting : settings) keys.append(keys.empty() ? "" : ", ").append(setting.name);
  std::ranges::replace(keys, '-', '_');
  return keys;
}

toml::table parse_toml(std::string_view text, const std::string& path) {
  try {
    return toml::parse(with_quantities_quoted(text, path));
  } catch (const toml::parse_error& error) {
    const auto lines = split(text, '\n');
    const std::size_t line = std::clamp<std::size_t>(error.source().begin.line, 1, lines.size());
    refuse(path, line,
           fmt::format("\"{}\" is not TOML, in which text needs quotes: {}", trimmed(lines[line - 1]),
                       error.description()));
  }
}

}  // namespace

void parse_settings(std::span<const Setting> settings, std::string_view text, const std::string& path) {
  if (text.size() > most_bytes) throw Error(ExitStatus::usage, path + " is larger than 64 KiB");
  if (text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff")) refuse(path, 1, "it is UTF-16: save it as UTF-8");
  std::set<std::string> seen;
  for (const auto& [key, node] : parse_toml(text, path)) {
    std::string name(key.str());
    std::ranges::replace(name, '_', '-');
    const std::size_t line = key.source().begin.line;
    const auto setting = std::ranges::find(settings, name, &Setting::name);
    if (setting == settings.end())
      refuse(path, line, fmt::format("unknown key \"{}\": the keys are {}", key.str(), known_keys(settings)));
    if (!seen.insert(name).second) refuse(path, line, fmt::format("{} is set twice", key.str()));
    const auto value = as_text(node);
    if (!value) refuse(path, line, fmt::format("{}: expected text or a number", key.str()));
    apply_setting(*setting, *value, fmt::format("{}:{}: {}", path, line, key.str()));
  }
}

void read_settings_file(std::span<const Setting> settings, const std::string& path) {
  const Fd file = open_file(path, O_RDONLY);
  std::string text(most_bytes + 1, '\0');
  std::size_t size = 0;
  ssize_t more = file ? 1 : -1;
  while (more > 0 && (more = read(file.get(), text.data() + size, text.size() - size)) > 0) size += more;
  if (more < 0) throw Error(ExitStatus::usage, fmt::format("cannot read {}: {}", path, reason()));
  parse_settings(settings, std::string_view(text).substr(0, size), path);
}

void apply_setting(const Setting& setting, const std::string& value, std::string_view where) {
  const Wanted wanted = setting.set(value);
  if (!wanted.empty()) throw Error(ExitStatus::usage, fmt::format("{}: \"{}\" is not {}", where, value, wanted));
}

void SettingArguments::apply(std::span<const Setting> settings, const std::string& default_file) const {
  if (!file.empty() || access(default_file.c_str(), F_OK) == 0)
    read_settings_file(settings, file.empty() ? default_file : file);
  for (const auto& [name, value] : flags)
    apply_setting(*std::ranges::find(settings, name, &Setting::name), value, fmt::format("--{}", name));
}

Wanted set_path(std::string& out, const std::string& value) {
  out = value;
  return value.empty() || value.find('\0') != std::string::npos ? "a path" : "";
}

Wanted set_switch(bool& out, const std::string& value) {
  out = value == "on" || value == "true";
  return out || value == "off" || value == "false" ? "" : "on or off";
}

// A guess at the unit would delete recordings. People mean days by "7", and months by "6m", but not by "1h30m".
Wanted set_retention(Duration& out, const std::string& value) {
  out = parse_duration(value).value_or(Duration{});
  std::string units;
  for (const unsigned char c : value) units += std::isalpha(c) != 0 ? static_cast<char>(std::tolower(c)) : ' ';
  std::vector<std::string_view> written = split(units, ' ');
  std::erase(written, "");
  const auto m = std::ranges::find(written, "m");
  if (m != written.end() && (m == written.begin() || !std::prev(m)->starts_with('h')))
    return "clear, because m could be minutes or months: write minutes as in 90min, and months in days, as in 180d";
  const bool valid = !written.empty() && out >= std::chrono::seconds(1);
  return valid ? "" : "a duration with a unit of s, min, h, d or weeks: write it as in 12h, 7d or 2 weeks";
}

Wanted set_listen(ListenAddress& out, const std::string& value) {
  if (value == "off") {
    out.host.clear();
    return {};
  }
  const std::size_t colon = value.rfind(':');
  std::string host = colon == std::string::npos ? "localhost" : value.substr(0, colon);
  if (host.size() > 2 && host.front() == '[' && host.back() == ']') host = host.substr(1, host.size() - 2);
  out.host = host == "localhost" ? ListenAddress().host : host.empty() ? "0.0.0.0" : host;
  in6_addr ignored{};
  const int family = out.host.find(':') == std::string::npos ? AF_INET : AF_INET6;
  const auto port = parse_integer<std::uint16_t>(value.substr(colon + 1));
  out.port = port.value_or(0);
  const bool valid = inet_pton(family, out.host.c_str(), &ignored) == 1 && port;
  return valid ? "" : "an address such as 127.0.0.1:9464 or [::]:9464, or off";
}

}  // namespace tracegpu
