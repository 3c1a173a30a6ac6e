// A double of NVML, with the calls and the layouts that nvml.h gives. NVML_DOUBLE has "PID MHZ REASONS" for each GPU.
// NVML_DOUBLE_USERS names a file in its place, with "GPU PID GIBIBYTES" for each user of two GPUs of 80 GiB.
#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <sstream>
#include <vector>

namespace {

constexpr int uninitialized = 1, invalid_argument = 2, insufficient_size = 7;

struct ProcessInfo {
  unsigned pid;
  unsigned long long memory;
  unsigned gpu_instance, compute_instance;
};
struct Gpu {
  unsigned mhz = 0;
  unsigned long long reasons = 0;
  std::vector<ProcessInfo> users;
};
struct Memory {
  unsigned long long total, free, used;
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
  unsigned pid = 0;
  if (const char* path = getenv("NVML_DOUBLE_USERS")) {
    gpus.resize(2);
    std::ifstream rows(path);
    for (unsigned long long gpu = 0, size = 0; rows >> gpu >> pid >> size;)
      gpus.at(gpu).users.push_back({pid, size << 30, ~0U, ~0U});
    return 0;
  }
  std::istringstream words(getenv("NVML_DOUBLE"));
  for (Gpu gpu; words >> pid >> gpu.mhz >> gpu.reasons; gpus.push_back(gpu)) gpu.users = {{pid, 1ULL << 30, ~0U, ~0U}};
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

int nvmlDeviceGetMemoryInfo(Gpu* gpu, Memory* memory) {
  *memory = {80ULL << 30, 80ULL << 30, 0};
  for (const ProcessInfo& user : gpu->users) memory->used += user.memory;
  memory->free -= memory->used;
  return 0;
}

int nvmlDeviceGetClockInfo(Gpu* gpu, int type, unsigned* mhz) { return give_clock(type, gpu->mhz, mhz); }
int nvmlDeviceGetMaxClockInfo(Gpu* /*gpu*/, int type, unsigned* mhz) { return give_clock(type, 1980, mhz); }

int nvmlDeviceGetCurrentClocksThrottleReasons(Gpu* gpu, unsigned long long* reasons) {
  *reasons = gpu->reasons;
  return 0;
}

int nvmlDeviceGetComputeRunningProcesses_v3(Gpu* gpu, unsigned* count, ProcessInfo* processes) {
  const bool fits = *count >= gpu->users.size();
  *count = gpu->users.size();
  if (fits) std::ranges::copy(gpu->users, processes);
  return fits ? 0 : insufficient_size;
}
}
