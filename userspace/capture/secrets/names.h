// What a name says of the value that is given to it.
#pragma once

#include <string_view>

namespace tracegpu::secrets {

inline constexpr std::size_t longest_name = 80;

// How a value is given to its name.
enum class Binding {
  assignment,  // NAME=VALUE, "NAME": VALUE or --NAME VALUE
  label,       // NAME: VALUE, as in prose and in headers
  neighbour,   // NAME VALUE
};

class Name {
 public:
  Name() = default;
  explicit Name(std::string_view text);

  // False if no value under it is a secret.
  explicit operator bool() const { return secrecy_ != Secrecy::none; }
  bool is_in_capitals() const { return in_capitals_; }
  bool takes_whole_line() const { return whole_line_; }
  // `value` is the first word of it, with no quotes.
  bool hides(std::string_view value, Binding binding) const;

 private:
  enum class Secrecy { none, by_value, if_assigned, always };

  Secrecy secrecy_ = Secrecy::none;
  bool in_capitals_ = false;
  bool has_several_words_ = false;
  bool whole_line_ = false;
};

// "Bearer" and the like, which stand before a value.
bool is_scheme(std::string_view word);

}  // namespace tracegpu::secrets
