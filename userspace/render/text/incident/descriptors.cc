#include "render/text/incident/descriptors.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/text.h"

namespace tracegpu {
namespace {

std::string describe(const Transfer& transfer) {
  const std::string from = transfer.send ? fmt::format("{}", transfer.send->pid) : "?";
  const std::string to = transfer.receipt ? fmt::format("{}", transfer.receipt->pid) : "?";
  std::string outcome = fmt::format("{} sent, not seen to arrive", transfer.offered());
  if (transfer.failed()) outcome = fmt::format("{} not sent ({})", transfer.offered(), transfer.send->what.error);
  if (transfer.receipt) {
    outcome = fmt::format("{} sent, {} received", transfer.offered(), count_arrived(transfer.receipt->what.end));
    if (transfer.receipt->what.drop != Drop::none)
      outcome += fmt::format(" ({})", describe(transfer.receipt->what.drop));
  }
  return fmt::format("{} -> {}  {}: {}", from, to, outcome, describe(transfer.described().files));
}

}  // namespace

std::string_view describe(Drop drop) {
  constexpr std::string_view words[] = {"",
                                        "at the descriptor limit",
                                        "the control buffer was too small",
                                        "read with no control buffer",
                                        "the socket was closed first",
                                        "for a reason that was not seen"};
  return words[static_cast<std::size_t>(drop)];
}

void write_descriptor_state(Page& page, const Timeline& timeline, const Incident& incident) {
  const Process& process = *incident.process;
  const auto& loss = process.descriptor_loss;
  if (!loss) {
    const auto& table = process.descriptors;
    if (table &&
        (page.shows_all() || !table->kinds.empty() || !timeline.transfers_of(process, incident.time, 1).empty())) {
      page.paragraph("", fmt::format("Descriptors: {}.", describe(*table)));
    }
    return;
  }
  if (!incident.findings.empty() && incident.findings[0].id == "fds-dropped") return;
  const Transfer* first = timeline.transfer(loss->transfer);
  const std::string from = first != nullptr && first->send ? fmt::format(" from process {}", first->send->pid) : "";
  std::string text = fmt::format("Descriptors: the kernel dropped {} of the {} passed to thread {}{}",
                                 loss->first_dropped, loss->first_offered, loss->tid, from);
  if (!incident.is<DescriptorsLost>()) {
    text += fmt::format(", {} {}", format_duration(incident.time - loss->time),
                        loss->time <= incident.time ? "earlier" : "later");
  }
  if (loss->messages > 1)
    text += fmt::format("; in all, {} from {}", loss->dropped, count_of(loss->messages, "message"));
  page.paragraph("", text + ".");
  if (loss->table) page.paragraph("  ", fmt::format("The process had {}.", describe(*loss->table)));
}

void write_transfers(Page& page, const Timeline& timeline, const Incident& incident) {
  const auto transfers = timeline.transfers_of(*incident.process, incident.time, page.shows_all() ? 100 : 3);
  if (transfers.empty()) return;
  page.line("Last descriptor transfers", Style::heading);
  // What had not arrived by the incident is dated by its send.
  std::multimap<Time, const Transfer*> by_time;
  for (const Transfer* transfer : transfers)
    by_time.emplace(transfer->time() <= incident.time ? transfer->time() : transfer->send->time, transfer);
  for (const auto& [time, transfer] : by_time)
    page.line(fmt::format("  {:>9}  {}", "-" + format_duration(incident.time - time), describe(*transfer)));
}

void write_other_drops(Page& page, const Timeline& timeline) {
  std::map<std::pair<Pid, Drop>, std::size_t> dropped;
  for (const Transfer& transfer : timeline.transfers()) {
    const Drop drop = transfer.receipt ? transfer.receipt->what.drop : Drop::none;
    if (drop != Drop::none && drop != Drop::limit)
      dropped[{transfer.receipt->pid, drop}] += transfer.offered() - transfer.arrived().value_or(0);
  }
  std::size_t shown = 0;
  for (const auto& [key, count] : dropped) {
    if (shown++ == 8 && !page.shows_all())
      return page.line(fmt::format("... and {} more", dropped.size() - 8), Style::quiet);
    page.line(
        fmt::format("Process {} lost {}: {}.", key.first, count_of(count, "passed descriptor"), describe(key.second)));
  }
}

}  // namespace tracegpu
