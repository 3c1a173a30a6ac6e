#include "incidents/fault_site.h"

#include <fmt/core.h>

#include <algorithm>
#include <csignal>

#include "base/text.h"

namespace tracegpu {

namespace {

const ReceivedMemory* find_received(const Process& process, const Mapping& mapping) {
  const auto& received = process.received_memory;
  // Inode numbers repeat from one filesystem to the next, so the name must agree too.
  const auto found = std::find_if(received.rbegin(), received.rend(), [&](const ReceivedMemory& memory) {
    return memory.inode == mapping.inode && memory.time <= mapping.since &&
           base_name(mapping.path).starts_with(base_name(memory.name));
  });
  return found == received.rend() ? nullptr : &*found;
}

}  // namespace

AddressFacts facts_about(const Incident& incident, Address address) {
  AddressFacts facts;
  const AddressSpace& memory = incident.process->memory;
  const Mapping* recorded = memory.mapping_at(address, incident.time);
  const bool is_fault_address = incident.address() == address;
  const auto* looked_up =
      incident.thread != nullptr && incident.thread->fault_mapping ? &*incident.thread->fault_mapping : nullptr;

  // What the kernel said at the fault outranks what was pieced together.
  const bool unmapped =
      is_fault_address ? incident.signal() == SIGSEGV && incident.code() == SEGV_MAPERR : recorded == nullptr;
  if (unmapped) {
    facts.unmapping = memory.unmapping_before(address, incident.time);
  } else if (looked_up != nullptr && looked_up->address == address) {
    facts.mapping = looked_up->mapping;
    facts.file = looked_up->file;
    if (recorded != nullptr && recorded->inode == facts.mapping->inode) {
      facts.mapping->path = recorded->path;
      facts.mapping->since = recorded->since;
      facts.mapping->older_than_trace = recorded->older_than_trace;
    }
  } else if (recorded != nullptr) {
    facts.mapping = *recorded;
  }
  if (facts.unmapping != nullptr) facts.was = find_mapping(facts.unmapping->was, address);
  const Mapping* file = facts.mapping ? &*facts.mapping : facts.was;
  if (file != nullptr) facts.received = find_received(*incident.process, *file);
  return facts;
}

std::string describe(const Mapping& mapping) {
  const std::string_view unnamed = mapping.inode != 0 ? "a mapped file" : "anonymous memory";
  return fmt::format("{} ({}, {})", mapping.path.empty() ? unnamed : mapping.path, mapping.protection,
                     format_size(mapping.range.size()));
}

const Frame* handler_of(const Timeline& timeline, const Incident& incident) {
  if (incident.fault() == nullptr || !incident.fault()->handled) return nullptr;
  const Thread& thread = *incident.thread;
  const Snapshot* ending = thread.last ? &*thread.last : &thread.faults.back().snapshot;
  const Stack* stack = timeline.stack(ending->stack);
  if (stack == nullptr) return nullptr;
  const auto& frames = stack->frames;
  for (std::size_t i = 1; i + 1 < frames.size(); i++) {
    if (!frames[i].signal_frame || frames[i + 1].address != incident.fault()->snapshot.pc) continue;
    // A handler that ends in a tail call has left no frame of its own.
    return is_runtime({.module = frames[i - 1].module}) ? nullptr : &frames[i - 1];
  }
  return nullptr;
}

std::string from_site(const Timeline& timeline, const StackRef& stack) {
  const Stack* frames = timeline.stack(stack);
  const Frame* site = frames != nullptr ? call_site(*frames) : nullptr;
  return site != nullptr ? " from " + describe(*site) : std::string();
}

}  // namespace tracegpu
