// The settings of a program that runs as a service. One table serves its flags and its TOML file.
#pragma once

#include <functional>
#include <span>
#include <string>
#include <string_view>

#include "base/ids.h"

namespace tracegpu {

// What a value should have been, or nothing if it was taken.
using Wanted = std::string_view;

struct Setting {
  std::string_view name;  // as a flag; a file may have "_" for "-"
  std::string_view placeholder;
  std::string_view help;
  std::function<Wanted(const std::string& value)> set;
};

// Throws a usage error that begins with `where`.
void apply_setting(const Setting& setting, const std::string& value, std::string_view where);
// Both throw a usage error that names the file and the line.
void parse_settings(std::span<const Setting> settings, std::string_view text, const std::string& path);
void read_settings_file(std::span<const Setting> settings, const std::string& path);

// What a command line has said.
struct SettingArguments {
  std::string file;
  std::vector<std::pair<std::string_view, std::string>> flags;

  // The flags are applied after the file, so that they win. The default file need not exist.
  void apply(std::span<const Setting> settings, const std::string& default_file) const;
};

struct ListenAddress {
  std::string host = "127.0.0.1";  // numeric; empty for no server
  std::uint16_t port = 0;
};

Wanted set_path(std::string& out, const std::string& value);
Wanted set_switch(bool& out, const std::string& value);
// How long data is kept. It must have a unit that can be read in only one way.
Wanted set_retention(Duration& out, const std::string& value);
Wanted set_listen(ListenAddress& out, const std::string& value);

}  // namespace tracegpu
