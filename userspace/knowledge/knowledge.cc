#include "knowledge/knowledge.h"

#include <algorithm>
#include <list>
#include <unordered_map>
#include <utility>

#include "base/text.h"

namespace tracegpu {
namespace {

constexpr std::pair<const char*, const char*> built_in_tables[] = {
    {
        "failures.toml",
#include "failures.inc"
    },
    {
        "frames.toml",
#include "frames.inc"
    },
    {
        "waits.toml",
#include "waits.inc"
    },
    {
        "programs.toml",
#include "programs.inc"
    },
    {
        "messages.toml",
#include "messages.inc"
    },
    {
        "outside.toml",
#include "outside.inc"
    },
};

Knowledge with_built_in_rows(Knowledge all) {
  for (const auto& [name, text] : built_in_tables) {
    Knowledge more = parse_knowledge(text, name);
    std::ranges::move(more.roles, std::back_inserter(all.roles));
    std::ranges::move(more.ranks, std::back_inserter(all.ranks));
    std::ranges::move(more.failures, std::back_inserter(all.failures));
  }
  return all;
}

// The last is in use. Roles point into the earlier ones.
std::list<Knowledge>& versions() {
  static std::list<Knowledge> all{with_built_in_rows({})};
  return all;
}

bool fits(std::string_view text, const Patterns& patterns) { return patterns.empty() || matches_any(text, patterns); }

// The ranks of a job have the same frames, so each thread remembers its answers.
template <class Test>
Roles roles_where(std::string key, Test matches) {
  constexpr std::size_t most_remembered = 4096, longest_remembered = 512;
  thread_local std::unordered_map<std::string, Roles> remembered;
  thread_local const Knowledge* remembered_from = nullptr;
  if (std::exchange(remembered_from, &knowledge()) != &knowledge() || remembered.size() > most_remembered)
    remembered.clear();
  if (const auto known = remembered.find(key); known != remembered.end()) return known->second;
  Roles roles;
  for (const RoleRow& row : knowledge().roles) {
    if (!matches(row)) continue;
    for (const Role role : row.roles) roles.set(role);
    if (roles.name.empty()) roles.name = row.name;
  }
  if (key.size() <= longest_remembered) remembered.emplace(std::move(key), roles);
  return roles;
}

}  // namespace

void use_site_knowledge(Knowledge site) {
  const auto is_empty = site.roles.empty() && site.ranks.empty() && site.failures.empty();
  if (!is_empty || versions().size() > 1) versions().push_back(with_built_in_rows(std::move(site)));
}

const Knowledge& knowledge() { return versions().back(); }

Roles roles_of_native(std::string_view function, std::string_view module, std::string_view file) {
  return roles_where(std::string("n").append(function).append(1, 0).append(module).append(1, 0).append(file),
                     [&](const RoleRow& row) {
                       return row.described == Described::frame && !row.is_python && fits(module, row.module) &&
                              fits(file, row.file) && fits(function, row.text);
                     });
}

Roles roles_of_python(std::string_view function, std::string_view file) {
  // From 3.11 the name of a method includes its class.
  const std::string_view plain = function.substr(function.rfind('.') + 1);
  return roles_where(std::string("p").append(function).append(1, 0).append(file), [&](const RoleRow& row) {
    return row.is_python && fits(file, row.file) && (fits(plain, row.text) || fits(function, row.text));
  });
}

Roles roles_of(Described described, std::string_view text) {
  const std::string folded = described == Described::message ? lower_case(text) : std::string(text);
  return roles_where(static_cast<char>(described) + folded,
                     [&](const RoleRow& row) { return row.described == described && fits(folded, row.text); });
}

bool is_known_as(Role role, std::string_view text) {
#define TRACE_GPU_DESCRIBED(described, name) Described::described,
  constexpr Described described[] = {TRACE_GPU_ROLES(TRACE_GPU_DESCRIBED)};
  return roles_of(described[static_cast<std::size_t>(role)], text).has(role);
}

}  // namespace tracegpu
