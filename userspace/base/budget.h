// A token bucket whose tokens are time.
#pragma once

#include <algorithm>

#include "base/ids.h"

namespace tracegpu {

// Allows `burst` to be spent at once, and after that one part in `price` of the time that passes. It reads no clock.
class Budget {
 public:
  constexpr Budget(Duration burst, int price) : burst_(burst), price_(price) {}

  // It is negative after more was spent than was left.
  Duration left(Time now) const { return burst_ - (std::max(full_at_, now) - now) / price_; }
  bool is_full(Time now) const { return full_at_ <= now; }
  void spend(Duration amount, Time now) { full_at_ = std::max(full_at_, now) + amount * price_; }

 private:
  Duration burst_;
  int price_;
  Time full_at_;
};

}  // namespace tracegpu
