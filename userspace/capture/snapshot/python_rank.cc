#include "capture/snapshot/python_rank.h"

#include <algorithm>

#include "base/text.h"

namespace tracegpu {
namespace {

constexpr int largest_python_rank = 1 << 24;

// os.environ keeps its names and values as bytes.
std::optional<int> rank_in_environ(PythonObjects& objects, PythonObjects::Object os) {
  const auto text_of = [&](PythonObjects::Object bytes) {
    return objects.memory().text(bytes + objects.interpreter().layout.bytes_data, 16);
  };
  for (const auto& [name, value] : objects.dict_entries(objects.attribute(objects.attribute(os, "environ"), "_data"))) {
    if (text_of(name) == "RANK") return parse_integer<int>(text_of(value));
  }
  return std::nullopt;
}

std::optional<int> rank_variable_of(PythonObjects& objects, const LivingFrame& frame) {
  const auto names = objects.tuple_items(objects.memory().word(frame.code + objects.layout().variable_names));
  for (std::size_t i = 0; i < std::min({names.size(), frame.variable_count, frame.slots.size()}); i++) {
    const PythonObjects::Object value = objects.out_of_cell(frame.slots[i]);
    if (objects.text(names[i]) == "rank" && objects.type_name(value) == "int")
      return static_cast<int>(objects.integer(value));
  }
  return std::nullopt;
}

}  // namespace

std::optional<int> rank_in_python(PythonObjects& objects, const LivingThread& main) {
  const auto& frames = main.frames;
  // Only a process that multiprocessing has started is asked. Its parent may have set RANK for its children alone.
  const auto start =
      std::ranges::find_if(frames, [](const LivingFrame& frame) { return frame.roles.has(Role::worker_start); });
  if (start == frames.end()) return std::nullopt;
  std::optional<int> rank = rank_in_environ(objects, objects.find(objects.dict_entries(start->globals), "os"));
  const auto spawn =
      std::ranges::find_if(frames, [](const LivingFrame& frame) { return frame.roles.has(Role::spawns_ranks); });
  if (!rank) rank = rank_joined_as(objects, main);
  // A worker that a rank has forked still has that rank's frames, and inherits its number as it would a variable.
  if (!rank && spawn != frames.end() && spawn != frames.begin()) rank = rank_variable_of(objects, *std::prev(spawn));
  return rank >= 0 && rank <= largest_python_rank ? rank : std::nullopt;
}

std::optional<int> rank_joined_as(PythonObjects& objects, const LivingThread& main) {
  const auto joins =
      std::ranges::find_if(main.frames, [](const LivingFrame& frame) { return frame.roles.has(Role::joins_ranks); });
  const auto rank = joins != main.frames.end() ? rank_variable_of(objects, *joins) : std::nullopt;
  return rank >= 0 && rank <= largest_python_rank ? rank : std::nullopt;
}

}  // namespace tracegpu
