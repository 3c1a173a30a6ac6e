#include "capture/secrets/table.h"

#include <toml++/toml.h>

namespace tracegpu {
namespace {

constexpr char secret_table_text[] =
#include "secret_table.inc"
    ;

SecretTable::Words words_at(const toml::table& table, std::string_view path) {
  SecretTable::Words words;
  if (const toml::array* list = table.at_path(path).as_array()) {
    for (const toml::node& word : *list) words.push_back(word.value_or(std::string()));
  }
  return words;
}

SecretTable read_secret_table() {
  const toml::table file = toml::parse(std::string_view(secret_table_text));
  const auto list = [&](std::string_view path) { return words_at(file, path); };
  SecretTable table{
      {list("names.secret"), list("names.assigned"), list("names.doubtful"), list("names.everyday"),
       list("names.about"), list("names.whole_line")},
      {list("values.schemes"), list("values.empty"), list("values.prose")},
      {list("shapes.prefixes"), list("shapes.weak_prefixes"), list("shapes.addresses"), list("shapes.blocks")}};
  for (const toml::node& node : *file["command"].as_array()) {
    const toml::table& row = *node.as_table();
    table.commands.push_back({words_at(row, "words"), words_at(row, "options"), row["operands"].value_or(false),
                              row["joined"].value_or(false), row["apart"].value_or(false)});
  }
  return table;
}

}  // namespace

const SecretTable& secret_table() {
  static const SecretTable table = read_secret_table();
  return table;
}

}  // namespace tracegpu
