#include "render/chart/details.h"

#include <fmt/core.h>

#include "base/text.h"
#include "incidents/waits/waiter.h"
#include "render/text/incident/cuda.h"
#include "render/text/incident/findings.h"
#include "render/text/incident/history.h"
#include "render/text/stacks/folding.h"
#include "render/text/stacks/stack.h"
#include "render/text/stacks/threads.h"
#include "timeline/cuda/suspects.h"
#include "timeline/cuda/view.h"

namespace tracegpu {
namespace {

using Lines = std::vector<std::string>;

Lines stack_lines(const Stack& stack, bool all) {
  constexpr std::size_t folded_lines = 24;
  Page page({.all = all});
  write_stack(page, stack, folded_lines);
  return lines_of(page);
}

void add_exception_facts(std::vector<Detail>& facts, const Exception& raised) {
  facts.push_back({"exception", whole_message_of(raised.chain[0])});
  Lines linked;
  for (std::size_t i = 1; i < raised.chain.size(); i++) linked.push_back(describe(raised.chain[i]));
  facts.push_back({"linked exceptions", std::move(linked)});
}

void add_cuda_facts(std::vector<Detail>& facts, const IncidentView& view, const CudaStickyError& error) {
  facts.push_back({"call", Lines{describe(error.call)}});
  std::string gpu = error.device ? fmt::format("device {}", *error.device) : "not known";
  if (error.call.context != Address{}) gpu += ", context " + hex(error.call.context);
  facts.push_back({"GPU", Lines{gpu}});
  const CudaSuspects suspects = find_suspects(view.process.cuda, error);
  Lines queued;
  for (const CudaCall* call : suspects.unfinished)
    queued.push_back(fmt::format("{}, {} earlier", describe(*call), format_duration(view.incident.time - call->began)));
  std::ranges::reverse(queued);
  if (suspects.may_be_cut) queued.emplace_back("Older calls are no longer on record.");
  facts.push_back({suspects.culprit != nullptr ? "failed launch" : "not seen to finish", std::move(queued)});
}

}  // namespace

std::vector<std::string> lines_of(const Page& page) {
  Lines lines;
  for (const std::string_view line : split(page.text(), '\n')) {
    if (!line.empty()) lines.emplace_back(line.substr(line.starts_with("  ") ? 2 : 0));
  }
  return lines;
}

void add_stack(std::vector<Detail>& details, const Stack* stack, bool in_cuda_call) {
  if (stack == nullptr || stack->frames.empty()) return;
  details.push_back(
      {"stack", in_cuda_call ? stack_lines(from_the_cuda_call(*stack), false) : stack_lines(*stack, false)});
  details.push_back({"whole stack", stack_lines(*stack, true)});
}

void add_state(std::vector<Detail>& details, const Process& process, const ThreadView& view, Time time) {
  details.push_back({"state", activity_of(view)});
  const Time seen = view.waiter != nullptr ? view.waiter->look->time : time;
  if (const CudaCall* call = view_cuda_thread(process, view.thread->tid, seen, view.stack).in_flight)
    details.push_back({"inside", describe(*call)});
  if (view.stack_delay) details.push_back({"stack copied", format_duration(*view.stack_delay) + " later"});
  add_stack(details, view.stack, view.in_cuda_call);
}

Mark state_mark(const ChartLanes& lanes, const Process& process, const ThreadView& view, Time time,
                std::string moment) {
  Mark mark{.lane = lanes.lane_of(process, *view.thread),
            .category = "state",
            .name = activity_of(view),
            .begin = lanes.when(time),
            .details = {{"at", std::move(moment)}}};
  add_state(mark.details, process, view, time);
  return mark;
}

std::vector<Detail> facts_of(const IncidentView& view) {
  std::vector<Detail> facts;
  if (const CudaStickyError* error = view.incident.sticky_error()) add_cuda_facts(facts, view, *error);
  if (const auto* raised = std::get_if<Exception>(&view.incident.what)) {
    add_exception_facts(facts, *raised);
  } else if (const auto& words = view.last_words) {
    const std::string whole = words->type + (words->type.empty() || words->text.empty() ? "" : ": ") + words->text;
    const std::vector<std::string_view> lines = split(whole, '\n');
    facts.push_back({"last words", Lines(lines.begin(), lines.end())});
  }
  Lines untold = view.incident.circumstances;
  const std::string told = words_of_best_finding(view.incident);
  std::erase_if(untold, [&](const std::string& sentence) { return told.find(sentence) != std::string::npos; });
  facts.push_back({"circumstances", std::move(untold)});
  std::erase_if(facts, [](const Detail& fact) { return std::get<Lines>(fact.value).empty(); });
  return facts;
}

}  // namespace tracegpu
