// Secrets that are words of their own, and are told by the words before them.
#pragma once

#include "capture/secrets/names.h"
#include "capture/secrets/table.h"
#include "capture/secrets/text.h"

namespace tracegpu::secrets {

// Follows one command line, or one message, which may quote several.
class Operands {
 public:
  // Takes the next of a program's arguments, which may itself hold a command.
  void find_in_argument(std::string_view argument, Spans& found);
  void find_in_text(std::string_view text, Spans& found);

 private:
  // Returns where in the word a secret starts, or npos. Prose may follow a command unless the word `is_argument`.
  std::size_t take(std::string_view word, bool is_argument);
  std::size_t take_for_command(std::string_view word, bool is_argument);
  void follow_command(std::string_view word);

  Name name_;  // the word before
  Binding binding_ = Binding::neighbour;
  bool secret_follows_ = false;
  const SecretTable::Command* command_ = nullptr;
  std::size_t words_seen_ = 0;  // of that command's
  std::vector<std::string_view> options_seen_;
};

}  // namespace tracegpu::secrets
