// The InfiniBand and RoCE ports that a job uses. RDMA passes no hook, so they are read from sysfs.
#pragma once

#include <map>
#include <set>

#include "timeline/events.h"

namespace tracegpu {

// Part of the collector. A process uses a device if it has mapped that device's verbs file, as every queue pair does.
class FabricWatch {
 public:
  explicit FabricWatch(std::string sysfs_classes = "/sys/class") : sysfs_(std::move(sysfs_classes)) {}

  // Takes events in time order. At a failure it gives the state of the process's ports, if it has any.
  std::optional<Event> observe(const Event& event);
  std::optional<Event> state_of(Pid pid, Time time);
  // Keeps the readings that a rise is measured from between one and two `fabric_memory` old.
  void refresh(Time now);

 private:
  struct Port {
    std::string device;
    bool is_active = false;
    std::map<std::string, std::uint64_t> counters;
  };
  using Ports = std::map<int, Port>;
  struct Device {
    Time read_at;
    Ports older, newer;  // both are from the past
    std::optional<Ports> latest;
    Time latest_at;
  };
  static Ports read_ports(const std::string& sysfs, const std::string& verbs_file);
  std::optional<Ports> read_in_time(const std::string& verbs_file);

  const std::string sysfs_;
  std::map<Pid, std::set<std::string>> users_;
  std::map<std::string, Device> devices_;  // by the name of the verbs file
  Time rests_until_;                       // after a reading that did not return
};

}  // namespace tracegpu
