// The JSON inside the page. dashboards/report/data.js describes it.
#pragma once

#include <utility>

#include "render/json/values.h"

namespace tracegpu {

inline Json printable_lines(const std::vector<std::string>& lines) { return array_of(lines, printable); }

// Appends the members of one JSON object to the page. A long list is never held as a tree, which takes 20 times its
// text.
class PageData {
 public:
  explicit PageData(std::string& page) : page_(page) {}

  void add(std::string_view key, const Json& value) {
    begin_member(key);
    append(value);
  }

  template <class Items, class Convert>
  void add_each(std::string_view key, const Items& items, Convert convert) {
    begin_member(key);
    page_ += '[';
    for (const auto& item : items) {
      if (page_.back() != '[') page_ += ',';
      append(convert(item));
    }
    page_ += ']';
  }

  void finish() { page_ += '}'; }

 private:
  void begin_member(std::string_view key) {
    page_.append(std::exchange(has_members_, true) ? ",\"" : "{\"").append(key).append("\":");
  }

  // Nothing but a "<" can end the element that holds the data, and JSON has one only inside a string.
  void append(const Json& value) {
    for (const char c : value.dump(-1, ' ', true, Json::error_handler_t::replace)) {
      if (c == '<') {
        page_ += "\\u003c";
      } else {
        page_ += c;
      }
    }
  }

  std::string& page_;
  bool has_members_ = false;
};

}  // namespace tracegpu
