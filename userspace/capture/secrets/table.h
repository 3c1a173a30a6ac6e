// The lists of table.toml, which says what each is for.
#pragma once

#include <string>
#include <vector>

namespace tracegpu {

struct SecretTable {
  using Words = std::vector<std::string>;

  struct Command {
    Words words;
    Words options;
    bool operands = false;
    bool joined = false;
    bool apart = false;
  };

  struct {
    Words secret, assigned, doubtful, everyday, about, whole_line;
  } names;
  struct {
    Words schemes, empty, prose;
  } values;
  struct {
    Words prefixes, weak_prefixes, addresses, blocks;
  } shapes;
  std::vector<Command> commands;
};

const SecretTable& secret_table();

}  // namespace tracegpu
