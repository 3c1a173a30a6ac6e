// All ranks wait for their GPUs, and the clock of one GPU is held well below the others'.
#include "diagnose/rule_list.h"
#include "diagnose/slow_evidence.h"
#include "phrases/threads.h"

namespace tracegpu::rules {

Verdict gpu_throttled(const Case& it) {
  // These are the bits of nvmlClocksThrottleReasons.
  constexpr std::pair<std::uint64_t, const char*> names[] = {
      {0x2, "a clock setting"},       {0x4, "its power limit"},  {0x8, "a slowdown by the hardware"},
      {0x10, "its sync boost group"}, {0x60, "its temperature"}, {0x80, "the power supply's brake"}};
  constexpr std::uint64_t of_hardware = 0xe8;
  const Slow& slow = slow_of(it);
  if (slow.straggler.sign != Straggler::Sign::gpu_clock) return std::nullopt;
  const GpuClocks& gpu = *slow.rank().usage().gpu;
  std::vector<std::string> reasons;
  for (const auto& [bits, name] : names) {
    if ((gpu.reasons & bits) != 0) reasons.emplace_back(name);
  }
  if (reasons.empty()) reasons.push_back("the reason " + hex(gpu.reasons));
  // The GPU with the most work is also the one that meets its power limit.
  const bool is_fault = (gpu.reasons & of_hardware) != 0;
  Finding finding = finding_on_slow_rank(
      slow, "gpu-throttled",
      fmt::format("its GPU {} is held at {} MHz by {}", gpu.pci_address, gpu.mhz, listed(reasons, 3)),
      "check that GPU's cooling, power and clock settings with nvidia-smi -q -d PERFORMANCE,TEMPERATURE,POWER.",
      is_fault ? Confidence::likely : Confidence::possible);
  finding.evidence.emplace_back(
      fmt::format("The other ranks' GPUs run at {:.0f} MHz. The ranks wait for their GPUs {} of the time.",
                  slow.job->median(&slow.rank(), [](const RankTime& each) { return each.usage().gpu->mhz; }),
                  percent(slow.job->median_share(nullptr, Use::gpu))));
  finding.gpu = gpu.pci_address;
  return finding;
}

}  // namespace tracegpu::rules
