#include "capture/profile/gpu_clocks.h"

#include <dlfcn.h>
#include <fmt/core.h>

#include "capture/detached_task.h"

namespace tracegpu {
namespace {

// These are nvml.h's nvmlProcessInfo_t and nvmlPciInfo_t.
struct NvmlProcess {
  unsigned pid;
  unsigned long long memory;
  unsigned gpu_instance, compute_instance;
};
struct NvmlPci {
  char legacy_name[16];
  unsigned domain, bus, device, device_id, subsystem_id;
  char name[32];
};

std::map<Pid, GpuClocks> ask_nvml() {
  constexpr int sm_clock = 1;
  static void* const library = dlopen("libnvidia-ml.so.1", RTLD_NOW | RTLD_LOCAL);
  const auto call = []<class... Arguments>(const char* name, Arguments... arguments) {
    const auto function = reinterpret_cast<int (*)(Arguments...)>(dlsym(library, name));
    return function != nullptr && function(arguments...) == 0;
  };
  std::map<Pid, GpuClocks> clocks;
  if (library == nullptr || !call("nvmlInit_v2")) return clocks;
  std::map<Pid, unsigned long long> most_memory;
  unsigned devices = 0;
  call("nvmlDeviceGetCount_v2", &devices);
  for (unsigned index = 0; index < devices; index++) {
    void* device = nullptr;
    GpuClocks gpu;
    NvmlPci pci{};
    std::vector<NvmlProcess> users(256);
    auto count = static_cast<unsigned>(users.size());
    if (!call("nvmlDeviceGetHandleByIndex_v2", index, &device) || !call("nvmlDeviceGetPciInfo_v3", device, &pci) ||
        !call("nvmlDeviceGetClockInfo", device, sm_clock, &gpu.mhz) ||
        !call("nvmlDeviceGetComputeRunningProcesses_v3", device, &count, users.data()))
      continue;
    call("nvmlDeviceGetMaxClockInfo", device, sm_clock, &gpu.most_mhz);
    call("nvmlDeviceGetCurrentClocksThrottleReasons", device, &gpu.reasons);
    gpu.pci_address = fmt::format("{:04x}:{:02x}:{:02x}", pci.domain, pci.bus, pci.device);
    users.resize(std::min<std::size_t>(count, users.size()));
    for (const NvmlProcess& user : users) {
      const Pid pid{static_cast<int>(user.pid)};
      if (user.memory < most_memory[pid]) continue;
      most_memory[pid] = user.memory;
      clocks[pid] = gpu;
    }
  }
  call("nvmlShutdown");
  return clocks;
}

}  // namespace

std::map<Pid, GpuClocks> read_gpu_clocks() {
  return result_within(std::chrono::seconds(2), ask_nvml).value_or(std::map<Pid, GpuClocks>());
}

}  // namespace tracegpu
