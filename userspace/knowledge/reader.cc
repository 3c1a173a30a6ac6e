// Reads a file of tables, and refuses any mistake with its line.

#include <fcntl.h>
#include <fmt/format.h>
#include <toml++/toml.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <map>
#include <span>

#include "base/error.h"
#include "base/handles.h"
#include "base/text.h"
#include "knowledge/knowledge.h"

namespace tracegpu {
namespace {

constexpr std::size_t largest_table = 1 << 20;
constexpr std::size_t longest_table_line = 4096;  // which also bounds the nesting of a dotted key

struct RoleTable {
  std::string_view name;
  Described described;
  std::string_view keys;       // that take patterns; the first is the row's `text`
  std::string_view never_has;  // characters that no such text has
};

constexpr RoleTable role_tables[] = {{"python", Described::frame, "function file", "/ "},
                                     {"native", Described::frame, "function module file", ""},
                                     {"program", Described::program, "command", "/"},
                                     {"message", Described::message, "text", ""},
                                     {"operation", Described::operation, "call", ""},
                                     {"library", Described::library, "module", "/"},
                                     {"thread", Described::thread, "thread", ""},
                                     {"kernel", Described::kernel, "function", "/ "},
                                     {"path", Described::path, "path", ""},
                                     {"filesystem", Described::filesystem, "type", "/ "},
                                     {"counter", Described::counter, "counter", "/ "}};

std::map<std::string, Role> roles_for(Described described) {
  std::map<std::string, Role> roles;
  const auto add = [&](Described of, Role role, std::string id) {
    std::ranges::replace(id, '_', '-');
    if (of == described) roles[id] = role;
  };
#define TRACE_GPU_ADD(described, name) add(Described::described, Role::name, #name);
  TRACE_GPU_ROLES(TRACE_GPU_ADD)
  return roles;
}

template <class Value>
std::map<std::string, Value> choices_from(std::span<const std::string_view> names) {
  std::map<std::string, Value> choices;
  for (std::size_t i = 0; i < names.size(); i++) choices.emplace(names[i], static_cast<Value>(i));
  return choices;
}

class TableReader {
 public:
  explicit TableReader(const std::string& path) : path_(path) {}

  Knowledge read(std::string_view text) const {
    Knowledge known;
    for (const auto& [key, node] : parse(text)) {
      const auto* table = std::ranges::find(role_tables, key.str(), &RoleTable::name);
      if ((key != "failure" && key != "ranks" && table == std::end(role_tables)) || !node.is_array_of_tables())
        refuse(key.source(),
               fmt::format("unexpected \"{}\": each row starts with [[failure]], [[ranks]], [[python]], "
                           "[[native]], [[program]], [[message]], [[operation]], [[library]], [[thread]], "
                           "[[kernel]], [[path]], [[filesystem]] or [[counter]]",
                           key.str()));
      for (const toml::node& row : *node.as_array()) {
        if (key == "failure") known.failures.push_back(read_failure(*row.as_table()));
        if (key == "ranks") known.ranks.push_back(read_ranks(*row.as_table()));
        if (table != std::end(role_tables)) known.roles.push_back(read_roles(*table, *row.as_table()));
      }
    }
    return known;
  }

 private:
  [[noreturn]] void refuse(std::size_t line, std::string_view why) const {
    throw Error(ExitStatus::usage, fmt::format("{}:{}: {}", path_, line, why));
  }
  [[noreturn]] void refuse(const toml::source_region& where, std::string_view why) const {
    refuse(where.begin.line, why);
  }

  toml::table parse(std::string_view text) const {
    if (text.size() > largest_table) throw Error(ExitStatus::usage, path_ + " is larger than 1 MiB");
    if (text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff")) refuse(1, "it is UTF-16: save it as UTF-8");
    const auto lines = split(text, '\n');
    for (std::size_t i = 0; i < lines.size(); i++) {
      if (lines[i].size() > longest_table_line) refuse(i + 1, "the line is longer than 4,096 bytes");
    }
    try {
      return toml::parse(text);
    } catch (const toml::parse_error& error) {
      refuse(error.source(), fmt::format("this is not TOML: {}", error.description()));
    }
  }

  std::string text_of(const toml::key& key, const toml::node& node) const {
    const std::string text = node.value_exact<std::string>().value_or("");
    if (text.find_first_not_of(" \t\r\n*^$") == std::string::npos)
      refuse(node.source(), fmt::format("{}: expected some text in quotes", key.str()));
    return text;
  }

  // A long sentence may be written over several lines.
  std::string sentence_of(const toml::key& key, const toml::node& node) const {
    std::string text = text_of(key, node);
    std::ranges::replace_if(
        text, [](char c) { return c == '\n' || c == '\r' || c == '\t'; }, ' ');
    auto words = split(text, ' ');
    std::erase(words, "");
    return fmt::format("{}", fmt::join(words, " "));
  }

  // A value may be given alone, or in a list.
  static std::vector<const toml::node*> items_of(const toml::node& node) {
    const toml::array* list = node.as_array();
    if (list == nullptr || list->empty()) return {&node};
    std::vector<const toml::node*> items;
    for (const toml::node& item : *list) items.push_back(&item);
    return items;
  }

  Patterns patterns_of(const toml::key& key, const toml::node& node, std::string_view never_has = {}) const {
    Patterns patterns;
    for (const toml::node* item : items_of(node)) {
      const std::string& pattern = patterns.emplace_back(text_of(key, *item));
      if (const std::size_t at = pattern.find_first_of(never_has); at != std::string::npos)
        refuse(item->source(), fmt::format("{}: \"{}\" can never match, because such a name has no \"{}\"", key.str(),
                                           pattern, pattern[at]));
    }
    return patterns;
  }

  RoleRow read_roles(const RoleTable& kind, const toml::table& table) const {
    RoleRow row{.described = kind.described, .is_python = kind.name == "python"};
    const std::vector<std::string_view> keys = split(kind.keys, ' ');
    for (const auto& [key, node] : table) {
      if (key == "is") {
        for (const toml::node* item : items_of(node))
          row.roles.push_back(choice_of(key, *item, roles_for(kind.described)));
      } else if (key == "name") {
        row.name = sentence_of(key, node);
      } else if (key == keys[0]) {
        row.text = patterns_of(key, node, kind.never_has);
      } else if (std::ranges::count(keys, key.str()) > 0) {
        (key == "module" ? row.module : row.file) = patterns_of(key, node, key == "module" ? "/" : "");
      } else {
        refuse(key.source(), fmt::format("unknown key \"{}\": the keys of [[{}]] are is, {} and name", key.str(),
                                         kind.name, fmt::join(keys, ", ")));
      }
    }
    if (row.roles.empty()) refuse(table.source(), "this row does not say what its matches are: give it is");
    if (row.text.empty() && row.module.empty() && row.file.empty())
      refuse(table.source(), fmt::format("this row would match everything: give it {}", fmt::join(keys, " or ")));
    if (kind.described == Described::message) std::ranges::transform(row.text, row.text.begin(), lower_case);
    return row;
  }

  RankVariables read_ranks(const toml::table& table) const {
    RankVariables row;
    const std::map<std::string_view, Patterns*> lists{{"needs", &row.needs},           {"rank", &row.rank},
                                                      {"world_size", &row.world_size}, {"port", &row.port},
                                                      {"address", &row.address},       {"job_id", &row.job_id}};
    for (const auto& [key, node] : table) {
      if (key == "source") {
        row.source = sentence_of(key, node);
      } else if (lists.contains(key.str())) {
        *lists.at(key.str()) = patterns_of(key, node, "=$*^ ");
      } else {
        refuse(key.source(), fmt::format("unknown key \"{}\": the keys of [[ranks]] are source, needs, rank, "
                                         "world_size, address, port and job_id",
                                         key.str()));
      }
    }
    if (row.source.empty() || row.rank.empty()) refuse(table.source(), "this row needs both source and rank");
    return row;
  }

  template <class Value>
  Value choice_of(const toml::key& key, const toml::node& node, const std::map<std::string, Value>& choices) const {
    const auto chosen = choices.find(node.value_or(std::string()));
    if (chosen != choices.end()) return chosen->second;
    std::vector<std::string> names;
    names.reserve(choices.size());
    for (const auto& [name, value] : choices) names.push_back('"' + name + '"');
    refuse(node.source(), fmt::format("{}: expected one of {}", key.str(), fmt::join(names, ", ")));
  }

  void read_key(KnownFailure& row, const toml::key& key, const toml::node& node) const {
    if (key == "id") {
      row.id = text_of(key, node);
      // It becomes a label of the agent's metrics.
      if (row.id.size() > 64 || row.id.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-") != std::string::npos)
        refuse(node.source(), "id: expected up to 64 small letters, digits and hyphens, such as \"stale-mount\"");
    } else if (key == "cause") {
      row.cause = sentence_of(key, node);
      if (row.cause.ends_with('.')) row.cause.pop_back();
    } else if (key == "fix") {
      row.fix = sentence_of(key, node);
    } else if (key == "exception" || key == "text" || key == "frames") {
      (key == "exception" ? row.exception : key == "text" ? row.text : row.frames) = patterns_of(key, node);
    } else if (key == "signal") {
      row.signal = choice_of<int>(key, node,
                                  {{"SIGABRT", SIGABRT},
                                   {"SIGBUS", SIGBUS},
                                   {"SIGFPE", SIGFPE},
                                   {"SIGILL", SIGILL},
                                   {"SIGSEGV", SIGSEGV},
                                   {"SIGSYS", SIGSYS},
                                   {"SIGTRAP", SIGTRAP}});
    } else if (key == "confidence") {
      row.confidence = choice_of(key, node, choices_from<Confidence>(confidence_names));
    } else if (key == "blame") {
      row.blame = choice_of(key, node, choices_from<Blame>(blame_names));
    } else if (key == "action") {
      row.action = choice_of(key, node, choices_from<Action>(action_names));
    } else if (key == "short_of") {
      row.short_of = choice_of<Resource>(
          key, node,
          {{"memory", Resource::memory}, {"gpu-memory", Resource::gpu_memory}, {"threads", Resource::threads}});
    } else if (key == "symptom") {
      if (!node.is_boolean()) refuse(node.source(), "symptom: expected true or false, with no quotes");
      row.symptom = node.value_or(false);
    } else {
      refuse(key.source(), fmt::format("unknown key \"{}\": the keys are id, cause, fix, exception, text, frames, "
                                       "signal, confidence, symptom, short_of, blame and action",
                                       key.str()));
    }
  }

  KnownFailure read_failure(const toml::table& table) const {
    KnownFailure row;
    for (const auto& [key, node] : table) read_key(row, key, node);
    for (const char* needed : {"id", "cause", "fix"}) {
      if (!table.contains(needed)) refuse(table.source(), fmt::format("this failure has no {}", needed));
    }
    if (row.exception.empty() && row.text.empty() && row.frames.empty())
      refuse(table.source(), "this failure would match every abort: give it exception, text or frames");
    return row;
  }

  const std::string& path_;
};

}  // namespace

Knowledge parse_knowledge(std::string_view text, const std::string& path) { return TableReader(path).read(text); }

Knowledge read_site_knowledge(const std::string& path) {
  const std::string chosen = path.empty() ? default_site_file : path;
  const Fd file = open_file(chosen, O_RDONLY);
  if (!file && errno == ENOENT && path.empty()) return {};
  std::string text(largest_table + 1, '\0');
  std::size_t size = 0;
  ssize_t more = file ? 1 : -1;
  while (more > 0 && (more = read(file.get(), text.data() + size, text.size() - size)) > 0) size += more;
  if (more < 0) throw Error(ExitStatus::usage, fmt::format("cannot read {}: {}", chosen, reason()));
  return parse_knowledge(std::string_view(text).substr(0, size), chosen);
}

}  // namespace tracegpu
