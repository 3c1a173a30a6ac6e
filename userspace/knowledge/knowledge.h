// What is known of the software that jobs run, as data. docs/knowledge.md describes the tables.
#pragma once

#include <optional>

#include "knowledge/judgement.h"
#include "knowledge/pattern.h"
#include "knowledge/roles.h"

namespace tracegpu {

inline constexpr char default_site_file[] = "/etc/trace-gpu/known-failures.toml";

// In every kind of row, each list that is not empty must have a pattern that matches.
struct RoleRow {
  std::vector<Role> roles;
  Described described = Described::frame;
  bool is_python = false;
  Patterns text;  // a frame's function, or the one text of anything else
  Patterns module;
  Patterns file;
  std::string name;
};

// The variables through which a launcher places a program in its job. Of each list, the first that is set counts.
struct RankVariables {
  std::string source;
  std::vector<std::string> needs;
  std::vector<std::string> rank;
  std::vector<std::string> world_size;
  std::vector<std::string> port;
  std::vector<std::string> address;
  std::vector<std::string> job_id;  // whether or not this row gives the rank
};

enum class Resource { memory, gpu_memory, threads, mappings, other };

struct KnownFailure {
  std::string id;
  std::string cause;
  std::string fix;
  Patterns exception;
  Patterns text;
  Patterns frames;
  int signal = 0;  // 0 for any signal that has last words, and for any abort
  Confidence confidence = Confidence::likely;
  bool symptom = false;
  Resource short_of = Resource::other;  // what the failure asked for in vain, which a limit may explain
  Blame blame = Blame::unknown;
  std::optional<Action> action;
};

// Where only one row can count, it is the first that matches.
struct Knowledge {
  std::vector<RoleRow> roles;
  std::vector<RankVariables> ranks;
  std::vector<KnownFailure> failures;
};

// These two throw a usage error that names the file and the line of a mistake.
Knowledge parse_knowledge(std::string_view text, const std::string& path);
// With no path, it reads the default file if there is one.
Knowledge read_site_knowledge(const std::string& path);

// Puts a site's rows ahead of the built-in ones. It must be called before other threads start.
void use_site_knowledge(Knowledge site);
const Knowledge& knowledge();

Roles roles_of_native(std::string_view function, std::string_view module, std::string_view file);
Roles roles_of_python(std::string_view function, std::string_view file);
// A program goes by its name, and a message is matched in any letter case.
Roles roles_of(Described described, std::string_view text);
bool is_known_as(Role role, std::string_view text);
inline bool module_is(Role role, std::string_view module) { return roles_of_native({}, module, {}).has(role); }

}  // namespace tracegpu
