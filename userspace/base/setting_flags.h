// Gives a command a flag for each of its settings. Only a file that parses a command line includes this.
#pragma once

#include <fmt/core.h>

#include <CLI/CLI.hpp>

#include "base/settings.h"

namespace tracegpu {

inline void add_setting_flags(CLI::App& app, std::span<const Setting> settings, SettingArguments& arguments,
                              std::string_view default_file) {
  app.add_option("--config", arguments.file, fmt::format("These options as TOML; flags win (default {})", default_file))
      ->type_name("FILE");
  for (const Setting& setting : settings) {
    const auto note = [&arguments, name = setting.name](const std::string& value) {
      arguments.flags.emplace_back(name, value);
    };
    app.add_option_function<std::string>(fmt::format("--{}", setting.name), note, std::string(setting.help))
        ->type_name(std::string(setting.placeholder));
  }
}

}  // namespace tracegpu
