#include "render/text/incident/fault.h"

#include <fmt/core.h>

#include <csignal>
#include <utility>

#include "base/text.h"
#include "incidents/fault_site.h"
#include "timeline/signals.h"

namespace tracegpu {
namespace {

std::string describe_sending(const Incident& incident) {
  const std::string name = signal_name(incident.signal());
  if (const auto& oom = incident.process->oom_kill) {
    return fmt::format("{} from the OOM killer, while {} (pid {}) was allocating", name, oom->allocator.name,
                       oom->allocator.pid);
  }
  if (incident.sent() != nullptr && incident.sent()->context_exiting && incident.sent()->context) {
    return fmt::format("{} from the kernel, because {}{} (pid {}) exited", name,
                       only_its_thread_exited(*incident.sent()) ? "a thread of " : "", incident.sent()->context->name,
                       incident.sent()->context->pid);
  }
  const Actor* sender = incident.sender();
  if (sender == nullptr)
    return name + (incident.sent() != nullptr ? " from the kernel" : "; its origin was not captured");
  if (sender->pid != incident.process->pid()) {
    return fmt::format("{} sent by {} (pid {}, uid {})", name, sender->name, sender->pid, incident.sent()->context_uid);
  }
  if (incident.is<Kill>() && !incident.sent()->context_syscall.ends_with("kill"))
    return fmt::format("{} from the kernel, at its thread {}'s {}", name, sender->tid,
                       incident.sent()->context_syscall);
  return fmt::format("{} raised by its own thread {}", name, sender->tid);
}

std::string describe_fault(const Incident& incident, const Fault& fault) {
  const std::string code = signal_code_name(fault.signal, fault.code);
  if (!fault.address) {
    const bool protection = fault.signal == SIGSEGV || fault.signal == SIGBUS;
    return fmt::format("{} with no address ({}){}", signal_name(fault.signal), code,
                       protection && &fault == incident.fault()
                           ? ", as happens with a wild (non-canonical) pointer or a misaligned vector access"
                           : "");
  }
  if (fault.access.empty()) return fmt::format("{} at {}", code, hex(*fault.address));
  return fmt::format("{} {} ({})",
                     fault.access == "write"   ? "write to"
                     : fault.access == "fetch" ? "jump to"
                                               : fault.access + " of",
                     hex(*fault.address), code);
}

std::string describe_handling(const IncidentView& view) {
  const Incident& incident = view.incident;
  const Fault& fault = *incident.fault();
  const Fault* last = incident.last_fault();
  if (!fault.handled) return {};
  if (last != nullptr && last->code == SI_KERNEL && last->snapshot.sp == fault.snapshot.sp) {
    return "; its handler could not be entered on this stack";
  }
  const Frame* handler = view.handler;
  const std::string who = handler == nullptr          ? "a handler"
                          : handler->function.empty() ? "a handler in " + handler->module
                                                      : short_name(*handler);
  std::string then;
  if (last == nullptr) {
    const bool whole_process =
        incident.thread->last && incident.thread->last->syscall && incident.thread->last->syscall->name != "exit";
    then = !whole_process           ? "ended the thread"
           : incident.process->exit ? "called " + describe_exit(*incident.process->exit)
                                    : "exited";
  } else if (last->code > 0) {
    then = "faulted itself: " + describe_fault(incident, *last);
  } else {
    then = last->signal == fault.signal ? "raised it again" : "raised " + signal_name(last->signal);
  }
  return fmt::format("; {} caught it and {}", who, then);
}

std::string describe_address(const Timeline& timeline, const Incident& incident, const AddressFacts& facts) {
  constexpr std::uint64_t lowest_mappable = 64 << 10;
  const Address address = incident.address().value_or(Address{});
  if (facts.mapping) {
    return fmt::format("The address is {} bytes into {}.", address - facts.mapping->range.start,
                       describe(*facts.mapping));
  }
  if (facts.unmapping == nullptr) {
    if (incident.code() != SEGV_MAPERR || incident.signal() != SIGSEGV) return "Its mapping was not captured.";
    const Time forgotten = incident.process->memory.content().forgotten_until;
    if (forgotten == Time{} || number(address) < lowest_mappable) return "Nothing was mapped there.";
    return fmt::format(
        "Nothing was mapped there. It may have been freed: the trace no longer holds what was unmapped more than {} "
        "earlier.",
        format_duration(std::max(incident.time - forgotten, Duration{})));
  }
  const Unmapping& gone = *facts.unmapping;
  const std::string was =
      facts.was != nullptr ? "The address was in " + describe(*facts.was) : "The address was in a range";
  if (gone.how == Removal::fork) return fmt::format("{} of process {} that fork does not copy.", was, gone.pid);
  return fmt::format("{} that thread {} {} {} earlier{}.", was, gone.tid,
                     gone.how == Removal::mremap ? "moved or resized" : "unmapped",
                     format_duration(incident.time - gone.time), from_site(timeline, gone.stack));
}

std::string describe_source(const Incident& incident, const AddressFacts& facts) {
  if (facts.received == nullptr) return {};
  const std::string from =
      facts.received->from != Pid{} ? fmt::format("process {}", facts.received->from) : "another process";
  return fmt::format(" That memory came from {}, {} earlier.", from,
                     format_duration(incident.time - facts.received->time));
}

void write_registers(Page& page, const Fault& fault) {
  page.line(
      fmt::format("  CPU {}, bytes at pc: {}", fault.cpu, fault.code_bytes.empty() ? "unreadable" : fault.code_bytes));
  std::string line;
  for (std::size_t i = 0; i < fault.registers.size(); i++) {
    line += fmt::format("  {:<6} {:016x}", fault.registers[i].name, number(fault.registers[i].value));
    if (i % 4 == 3 || i + 1 == fault.registers.size()) page.line(std::exchange(line, {}));
  }
}

}  // namespace

void write_fault(Page& page, const IncidentView& view) {
  const Incident& incident = view.incident;
  const Fault* fault = incident.fault();
  const std::string handling = fault != nullptr ? describe_handling(view) : "";
  if (fault == nullptr || fault->code <= 0) {
    page.paragraph("", "Signal: " + describe_sending(incident) + handling);
  } else {
    page.paragraph("", "Fault: " + describe_fault(incident, *fault) + handling);
    const bool in_memory = fault->signal == SIGSEGV || fault->signal == SIGBUS;
    if (fault->address && in_memory) {
      const AddressFacts& facts = view.site;
      // The cause has said what the address was, and an unmapping that it leaves out was innocent.
      const bool told =
          !incident.findings.empty() && incident.findings[0].confidence != Confidence::possible && !page.shows_all();
      if (!told || facts.received != nullptr)
        page.paragraph("  ", describe_address(view.timeline, incident, facts) + describe_source(incident, facts));
    }
  }
  if (fault != nullptr && page.shows_all()) write_registers(page, *fault);
}

}  // namespace tracegpu
