#include "capture/cuda/nvml.h"

#include <dlfcn.h>
#include <fmt/core.h>

#include "capture/detached_task.h"

namespace tracegpu {
namespace {

// These are nvml.h's nvmlProcessInfo_t, nvmlPciInfo_t and nvmlMemory_t.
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

struct NvmlMemory {
  unsigned long long total, free, used;
};

using NvmlGpus = std::vector<std::pair<GpuMemory, GpuClocks>>;

NvmlGpus ask_nvml() {
  constexpr int sm_clock = 1;
  constexpr unsigned long long not_available = ~0ULL;
  static void* const library = dlopen("libnvidia-ml.so.1", RTLD_NOW | RTLD_LOCAL);
  const auto call = []<class... Arguments>(const char* name, Arguments... arguments) {
    const auto function = reinterpret_cast<int (*)(Arguments...)>(dlsym(library, name));
    return function != nullptr && function(arguments...) == 0;
  };
  NvmlGpus gpus;
  if (library == nullptr || !call("nvmlInit_v2")) return gpus;
  unsigned devices = 0;
  call("nvmlDeviceGetCount_v2", &devices);
  for (unsigned index = 0; index < devices; index++) {
    void* device = nullptr;
    NvmlPci pci{};
    NvmlMemory memory{};
    std::vector<NvmlProcess> users(256);
    auto count = static_cast<unsigned>(users.size());
    if (!call("nvmlDeviceGetHandleByIndex_v2", index, &device) || !call("nvmlDeviceGetPciInfo_v3", device, &pci) ||
        !call("nvmlDeviceGetComputeRunningProcesses_v3", device, &count, users.data()))
      continue;
    auto& [gpu, clocks] = gpus.emplace_back();
    call("nvmlDeviceGetMemoryInfo", device, &memory);
    call("nvmlDeviceGetClockInfo", device, sm_clock, &clocks.mhz);
    call("nvmlDeviceGetMaxClockInfo", device, sm_clock, &clocks.most_mhz);
    call("nvmlDeviceGetCurrentClocksThrottleReasons", device, &clocks.reasons);
    clocks.pci_address = fmt::format("{:04x}:{:02x}:{:02x}", pci.domain, pci.bus, pci.device);
    gpu = {index, clocks.pci_address, memory.total, memory.free};
    users.resize(std::min<std::size_t>(count, users.size()));
    for (const NvmlProcess& user : users)
      gpu.users.push_back({.pid = Pid(user.pid), .memory = user.memory == not_available ? 0 : user.memory});
  }
  call("nvmlShutdown");
  return gpus;
}

NvmlGpus ask_nvml_in_time() { return result_within(std::chrono::seconds(2), ask_nvml).value_or(NvmlGpus()); }

}  // namespace

std::map<Pid, GpuClocks> read_gpu_clocks() {
  std::map<Pid, GpuClocks> found;
  std::map<Pid, std::uint64_t> most_memory;
  for (const auto& [gpu, clocks] : ask_nvml_in_time()) {
    for (const GpuUser& user : gpu.users) {
      if (clocks.mhz == 0 || user.memory < most_memory[user.pid]) continue;
      most_memory[user.pid] = user.memory;
      found[user.pid] = clocks;
    }
  }
  return found;
}

std::vector<GpuMemory> read_gpu_memory() {
  std::vector<GpuMemory> found;
  for (auto& [gpu, clocks] : ask_nvml_in_time()) {
    if (gpu.total > 0) found.push_back(std::move(gpu));
  }
  return found;
}

}  // namespace tracegpu
