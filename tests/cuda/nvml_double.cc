// A double of NVML, with the calls and the layouts that nvml.h gives. NVML_DOUBLE has "PID MHZ REASONS" for each GPU.
#include <cstdlib>
#include <sstream>
#include <vector>

namespace {

constexpr int uninitialized = 1, invalid_argument = 2, insufficient_size = 7;

struct Gpu {
  unsigned pid = 0, mhz = 0;
  unsigned long long reasons = 0;
};
struct ProcessInfo {
  unsigned pid;
  unsigned long long memory;
  unsigned gpu_instance, compute_instance;
};
struct PciInfo {
  char legacy_name[16];
  unsigned domain, bus, device, device_id, subsystem_id;
  char name[32];
};

std::vector<Gpu> gpus;

int give_clock(int type, unsigned mhz, unsigned* out) {
  constexpr int of_multiprocessors = 1;
  *out = type == of_multiprocessors ? mhz : 2619;
  return 0;
}

}  // namespace

extern "C" {

int nvmlInit_v2() {
  std::istringstream words(getenv("NVML_DOUBLE"));
  for (Gpu gpu; words >> gpu.pid >> gpu.mhz >> gpu.reasons;) gpus.push_back(gpu);
  return 0;
}

int nvmlShutdown() {
  gpus.clear();
  return 0;
}

int nvmlDeviceGetCount_v2(unsigned* count) {
  *count = gpus.size();
  return gpus.empty() ? uninitialized : 0;
}

int nvmlDeviceGetHandleByIndex_v2(unsigned index, Gpu** gpu) {
  if (index >= gpus.size()) return invalid_argument;
  *gpu = &gpus[index];
  return 0;
}

int nvmlDeviceGetPciInfo_v3(Gpu* gpu, PciInfo* pci) {
  *pci = {.bus = 0x18 + static_cast<unsigned>(gpu - gpus.data())};
  return 0;
}

int nvmlDeviceGetClockInfo(Gpu* gpu, int type, unsigned* mhz) { return give_clock(type, gpu->mhz, mhz); }
int nvmlDeviceGetMaxClockInfo(Gpu* /*gpu*/, int type, unsigned* mhz) { return give_clock(type, 1980, mhz); }

int nvmlDeviceGetCurrentClocksThrottleReasons(Gpu* gpu, unsigned long long* reasons) {
  *reasons = gpu->reasons;
  return 0;
}

int nvmlDeviceGetComputeRunningProcesses_v3(Gpu* gpu, unsigned* count, ProcessInfo* processes) {
  const bool fits = *count >= 1;
  *count = 1;
  if (fits) *processes = {gpu->pid, 1ULL << 30, ~0U, ~0U};
  return fits ? 0 : insufficient_size;
}
}
