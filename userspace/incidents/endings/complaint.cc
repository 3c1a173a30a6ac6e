#include "incidents/endings/complaint.h"

#include <algorithm>
#include <cctype>

#include "base/text.h"
#include "incidents/last_words.h"

namespace tracegpu {

std::string words_of(const Incident& failure) {
  std::string words;
  if (const auto* raised = std::get_if<Exception>(&failure.what)) {
    for (const PythonException& each : raised->chain) {
      // The lines of a quoted traceback are source code, which can say anything.
      words += each.type + ": " + each.text.substr(0, each.text.find("Traceback (most recent call last)")) + "\n";
    }
  } else if (const AbortTexts* texts = abort_texts_of(failure)) {
    words = texts->exception_type + ": " + texts->exception_text + "\n" + texts->printed;
  }
  if (const auto* exit = std::get_if<FailedExit>(&failure.what)) words += exit->message;
  return words;
}

Complaint complaint_of(const Incident& failure) {
  const Roles said = roles_of(Described::message, words_of(failure));
  const auto* raised = std::get_if<Exception>(&failure.what);
  const auto came_through = [&](Role role) {
    return raised != nullptr && std::ranges::any_of(raised->chain, [&](const PythonException& each) {
             return !each.traceback.frames.empty() && each.traceback.frames.front().is(role);
           });
  };
  if (said.has(Role::killed_process)) return Complaint::killed_process;
  if (said.has(Role::failed_process)) return Complaint::failed_process;
  if (said.has(Role::lost_peer) || (said.has(Role::lost_connection) && came_through(Role::collective)))
    return Complaint::lost_peer;
  if (said.has(Role::lost_connection) || (said.has(Role::end_of_input) && came_through(Role::connection)))
    return Complaint::lost_connection;
  return said.has(Role::peer_timeout) ? Complaint::timeout : Complaint::none;
}

bool names_number(std::string_view words, int number) {
  const std::string digits = std::to_string(number);
  const auto is_digit_at = [&](std::size_t at) { return at < words.size() && words[at] >= '0' && words[at] <= '9'; };
  for (std::size_t at = words.find(digits); at != std::string_view::npos; at = words.find(digits, at + 1)) {
    if (!is_digit_at(at - 1) && !is_digit_at(at + digits.size())) return true;
  }
  return false;
}

}  // namespace tracegpu
