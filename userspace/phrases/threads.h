// The threads of the graph of waits, in the user's terms. The rules and the reports share these.
#pragma once

#include "incidents/waits/graph.h"

namespace tracegpu {

// "python3 (pid 4312)".
std::string process_name(const std::string& name, Pid pid);
inline std::string process_name(const Process& process) { return process_name(process.name, process.pid()); }
// "rank 1", "rank 1's python3 (pid 4340)", "thread 4313 of python3 (pid 4312)".
std::string name_of(const WaitGraph& graph, std::size_t waiter);
// The same, but a thread of `beside`'s own process is only "thread 4313" or "the main thread".
std::string name_beside(const WaitGraph& graph, std::size_t waiter, const Waiter& beside);
// "ranks 0, 2-7" if all are ranks, and otherwise their names.
std::string names_of(const WaitGraph& graph, const std::vector<std::size_t>& waiters);

// "in Queue.get, under load (data.py:9), called from train (train.py:58)", with at most `depth` of the user's frames.
std::string whereabouts_of(const Waiter& waiter, std::size_t depth = 2);
// The same for the first few different tasks of its event loop.
std::vector<std::string> whereabouts_of_tasks(const Waiter& waiter);
// "MemoryError: batch 3 does not fit".
std::string describe(const HandledException& exception);

// "a, b and c", or "a, b and 4 more".
std::string listed(const std::vector<std::string>& names, std::size_t most);
// "0, 2-7".
std::string ranges_of(std::vector<int> numbers);
std::string capitalized(std::string sentence);
}  // namespace tracegpu
