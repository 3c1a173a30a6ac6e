#include "capture/outside/fabric.h"

#include <filesystem>

#include "base/handles.h"
#include "base/text.h"
#include "capture/captured.h"
#include "capture/detached_task.h"
#include "knowledge/knowledge.h"

namespace tracegpu {
namespace {

// NCCL's watchdog waits ten minutes by default, and the fault is at the start of that wait.
constexpr Duration fabric_memory = std::chrono::minutes(15);

std::string first_line_of(const std::filesystem::path& file) {
  const std::string text = read_file(file).value_or("");
  return text.substr(0, text.find('\n'));
}

std::vector<std::filesystem::path> entries_of(const std::filesystem::path& folder) {
  std::error_code absent;
  return {std::filesystem::directory_iterator(folder, absent), {}};
}

}  // namespace

FabricWatch::Ports FabricWatch::read_ports(const std::string& sysfs, const std::string& verbs_file) {
  const std::string device = first_line_of(sysfs + "/infiniband_verbs/" + verbs_file + "/ibdev");
  Ports ports;
  for (const auto& folder : entries_of(sysfs + "/infiniband/" + device + "/ports")) {
    Port& port = ports[parse_integer<int>(folder.filename().native()).value_or(0)];
    port.device = valid_utf8(device);
    port.is_active = first_line_of(folder / "state").ends_with("ACTIVE");
    for (const char* kind : {"counters", "hw_counters"}) {
      for (const auto& file : entries_of(folder / kind)) {
        const Roles roles = roles_of(Described::counter, file.filename().native());
        if (roles.has(Role::link_fault) || roles.has(Role::no_answer))
          port.counters[file.filename()] = parse_integer<std::uint64_t>(first_line_of(file)).value_or(0);
      }
    }
  }
  return ports;
}

// A counter is read by a command to the adapter, which takes a minute to time out if that has failed.
std::optional<FabricWatch::Ports> FabricWatch::read_in_time(const std::string& verbs_file) {
  if (Clock::now() < rests_until_) return std::nullopt;
  auto ports = result_within(std::chrono::milliseconds(500),
                             [sysfs = sysfs_, verbs_file] { return read_ports(sysfs, verbs_file); });
  if (!ports) rests_until_ = Clock::now() + std::chrono::minutes(5);
  return ports;
}

std::optional<Event> FabricWatch::observe(const Event& event) {
  if (const auto* mapping = std::get_if<Mapping>(&event.what);
      mapping != nullptr && mapping->path.starts_with("/dev/infiniband/uverbs")) {
    const std::string name(base_name(mapping->path));
    users_[event.pid].insert(name);
    if (const auto [device, added] = devices_.try_emplace(name); added) {
      const Ports first = read_in_time(name).value_or(Ports());
      device->second = {event.time, first, first};
    }
  }
  if (std::holds_alternative<ProcessExited>(event.what) || std::holds_alternative<MemoryCleared>(event.what))
    users_.erase(event.pid);
  return shows_a_failure(event) ? state_of(event.pid, event.time) : std::nullopt;
}

std::optional<Event> FabricWatch::state_of(Pid pid, Time time) {
  const auto user = users_.find(pid);
  if (user == users_.end()) return std::nullopt;
  FabricState state{time};
  for (const std::string& name : user->second) {
    Device& device = devices_[name];
    // The ranks of a host fail together.
    if (!device.latest || time - device.latest_at > std::chrono::seconds(1))
      std::tie(device.latest, device.latest_at) = std::pair(read_in_time(name), time);
    for (const auto& [number, port] : device.latest.value_or(Ports())) {
      FabricPort& told = state.ports.emplace_back(FabricPort{port.device, number, port.is_active});
      const auto before = device.older.find(number);
      if (before == device.older.end()) continue;
      told.was_active = before->second.is_active;
      for (const auto& [counter, value] : port.counters) {
        if (const std::uint64_t earlier = before->second.counters[counter]; value > earlier)
          told.rises.push_back({counter, value - earlier});
      }
    }
  }
  return Event{time, pid, leader_of(pid), std::move(state)};
}

void FabricWatch::refresh(Time now) {
  std::erase_if(devices_, [&](const auto& device) {
    return std::ranges::none_of(users_, [&](const auto& user) { return user.second.contains(device.first); });
  });
  for (auto& [name, device] : devices_) {
    if (now - device.read_at < fabric_memory) continue;
    device.older = std::exchange(device.newer, read_in_time(name).value_or(Ports()));
    device.read_at = now;
  }
}

}  // namespace tracegpu
