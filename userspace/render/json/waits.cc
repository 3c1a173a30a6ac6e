#include "render/json/waits.h"

#include "incidents/waits/frames.h"
#include "incidents/waits/motion.h"
#include "phrases/waits.h"

namespace tracegpu {
namespace {

const char* name_of(Motion motion) {
  constexpr const char* names[] = {"unknown", "moves", "still", "polls", "spins", "stays"};
  return names[static_cast<std::size_t>(motion)];
}

Json step_json(const Hang& hang, std::size_t place) {
  constexpr const char* links[] = {"guessed", "probable", "proven"};
  const Waiter& waiter = hang.step(place);
  const std::vector<std::size_t> alike = hang.company_at(place);
  const bool is_last = place + 1 == hang.chain.steps.size() && !hang.chain.cycle_from;
  Json ranks = Json::array();
  for (const std::size_t i : alike) {
    if (const auto& rank = hang.graph->waiters[i].process->program.rank) ranks.push_back(*rank);
  }
  const Frame* frame = own_frame_of(waiter);
  return {{"who", names_of(*hang.graph, alike)},
          {"host", waiter.timeline->header().host},
          {"pid", waiter.process->pid()},
          {"tid", waiter.thread->tid},
          {"ranks", std::move(ranks)},
          {"doing", doing_of(*hang.graph, waiter, alike.size())},
          {"where", frame != nullptr ? Json(describe(*frame)) : Json()},
          {"motion", name_of(waiter.motion)},
          {"link", is_last ? Json() : Json(links[static_cast<std::size_t>(waiter.link)])}};
}

}  // namespace

void add_wait_json(Json& thread, const ThreadView& view) {
  thread.update({{"python_name", nullptr}, {"handling", nullptr}, {"wait", nullptr}});
  if (view.waiter == nullptr) return;
  const Waiter& waiter = *view.waiter;
  const ThreadLook& look = *waiter.thread;
  thread["python_name"] = or_null(look.python_name);
  if (const auto& exception = look.exception)
    thread["handling"] = {
        {"type", exception->type}, {"text", or_null(exception->text)}, {"raised_in", or_null(exception->raised_in)}};
  thread["wait"] = {{"doing", doing_of(*view.graph, waiter)},
                    {"motion", name_of(waiter.motion)},
                    {"for_s", seconds(waiter.look->time - standing_since(waiter))},
                    {"collective", or_null(collective_of(waiter))},
                    {"tasks", whereabouts_of_tasks(waiter)},
                    {"kernel_stack", look.kernel_stack}};
}

Json hang_json(const Incident& incident) {
  const Hang* hang = std::get_if<Hang>(&incident.what);
  if (hang == nullptr) return {};
  Json chain = Json::array();
  while (chain.size() < hang->chain.steps.size()) chain.push_back(step_json(*hang, chain.size()));
  return {{"no_progress_s", seconds(hang->standstill())},
          {"start_is_known", hang->start_is_known()},
          {"timed_out", hang->timed_out},
          {"moved_again", hang->moved_again ? Json(wall_clock(*hang->end().timeline, *hang->moved_again)) : Json()},
          {"chain", std::move(chain)},
          {"cycle_from", hang->chain.cycle_from ? Json(*hang->chain.cycle_from) : Json()}};
}

}  // namespace tracegpu
