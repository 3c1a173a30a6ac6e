// What threads are doing, in words.
#pragma once

#include "phrases/threads.h"

namespace tracegpu {

// "waits for the lock `metrics`, which thread 4313 holds". The verb agrees with the number of `subjects`.
std::string doing_of(const WaitGraph& graph, const Waiter& waiter, std::size_t subjects = 1);
// "ranks 0, 1 wait in all_reduce", of threads that wait alike.
std::string who_does_what(const WaitGraph& graph, const std::vector<std::size_t>& alike);
// Whole sentences about what is in its way, each with a space before it.
std::string remarks_on(const WaitGraph& graph, const Waiter& waiter);
// "all_reduce", "the all_reduce of gradients" or "a collective". Empty if it is in none.
std::string collective_of(const Waiter& waiter);

}  // namespace tracegpu
