// What is known of whoever first sent a signal: a terminal, a scheduler, a memory monitor, a limit, or a person.
#pragma once

#include "diagnose/rule.h"
#include "incidents/endings/signal_chain.h"

namespace tracegpu {

struct Account {
  std::string summary;
  std::string advice;
  Confidence confidence = Confidence::observed;
  bool symptom = false;
  Blame blame = Blame::unknown;
  std::optional<Action> action;
};

// Why the first signal of a chain was sent, where that signal or its sender shows it.
std::optional<Account> motive_for(const Case& it, const std::vector<SignalStep>& chain);

// A sentence for each step, the earliest first.
std::vector<Evidence> steps_of(const Case& it, const std::vector<SignalStep>& chain);

}  // namespace tracegpu
