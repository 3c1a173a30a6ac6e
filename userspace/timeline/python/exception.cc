#include "timeline/python/exception.h"

#include <algorithm>

#include "base/text.h"

namespace tracegpu {
namespace {

bool was_caught_in(const ExceptionSeen& seen, Role role) {
  if (seen.occasion != Occasion::handled || seen.chain.empty() || seen.chain[0].traceback.frames.empty()) return false;
  return seen.chain[0].traceback.frames.back().is(role);
}

}  // namespace

bool ended_thread(const ExceptionSeen& seen) { return was_caught_in(seen, Role::thread_start); }

bool ended_child(const ExceptionSeen& seen) { return was_caught_in(seen, Role::worker_start); }

std::string describe(const PythonException& exception) {
  constexpr std::size_t fits = 320;
  std::string_view text = exception.text;
  // Some texts, such as torchrun's, open with a line that is only a rule.
  const std::size_t first_word = text.find_first_not_of("=-*# \n");
  if (const std::size_t rule_end = text.rfind('\n', first_word); first_word != text.npos && rule_end != text.npos)
    text.remove_prefix(rule_end + 1);
  return text.empty() ? exception.type : exception.type + ": " + shortened(text.substr(0, text.find('\n')), fits);
}

void remember_exception(std::vector<ExceptionSeen>& all, ExceptionSeen seen) {
  classify(seen.stack);
  for (PythonException& exception : seen.chain) classify(exception.traceback);
  all.push_back(std::move(seen));
  if (all.size() <= ExceptionSeen::remembered) return;
  const auto logged = std::find_if(all.begin(), all.end() - 1, [](const ExceptionSeen& each) {
    return (each.occasion == Occasion::handled && !ended_thread(each) && !ended_child(each)) ||
           each.occasion == Occasion::pickled;
  });
  all.erase(logged == all.end() - 1 ? all.begin() : logged);
}

}  // namespace tracegpu
