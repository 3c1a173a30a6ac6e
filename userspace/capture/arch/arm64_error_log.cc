#include <set>
#include <vector>

#include "bpf/cuda_probe_records.h"
#include "capture/arch/arm64_code.h"
#include "capture/arch/cuda_error_log.h"

namespace tracegpu {
namespace {

// A point in the code, with the registers that hold a known address there.
struct CodePath {
  std::uint64_t address = 0;
  std::map<unsigned, std::uint64_t> known;
};

void track_addresses(const arch::Arm64Instruction& it, CodePath& path) {
  const auto from = path.known.find(it.moves_register() ? it.bits(16, 5) : it.source());
  std::optional<std::uint64_t> value;
  if (it.takes_address()) {
    const std::int64_t distance = it.signed_bits(5, 19) * 4 + it.bits(29, 2);
    value = it.bits(31, 1) != 0 ? (it.address & ~0xfffULL) + distance * 0x1000 : it.address + distance;
  } else if (from != path.known.end() && (it.adds_constant() || it.moves_register())) {
    value = from->second + (it.adds_constant() ? it.added() : 0);
  }
  if (!it.target()) path.known.erase(it.destination());
  if (value) path.known[it.destination()] = *value;
  if (it.calls()) std::erase_if(path.known, [](const auto& each) { return each.first < TG_FIRST_PRESERVED; });
}

}  // namespace

std::optional<std::uint64_t> find_error_log(const ImageReader& read, std::uint64_t entry) {
  constexpr std::size_t most_instructions = 512;
  constexpr std::uint64_t longest_function = 4096;
  constexpr std::string_view message = TG_CUDA_ERROR_FORMAT;
  std::vector<CodePath> paths{{entry, {}}};
  for (std::set<std::uint64_t> visited; !paths.empty() && visited.size() < most_instructions;) {
    CodePath path = std::move(paths.back());
    paths.pop_back();
    const auto at = visited.insert(path.address).second ? arch::Arm64Instruction::at(read, path.address) : std::nullopt;
    if (!at) continue;
    const auto passes_message = [&](unsigned position) {
      return path.known.contains(position) && read(path.known[position], message.size()) == message;
    };
    if (const auto target = at->target()) {
      const bool is_far = std::max(*target, path.address) - std::min(*target, path.address) > longest_function;
      const bool enters_function = at->calls() || (at->jumps() && is_far);
      if (enters_function && passes_message(2)) return target;
      if (!enters_function || passes_message(0)) paths.push_back({*target, path.known});
    }
    if (at->jumps() || at->leaves_by_register()) continue;
    track_addresses(*at, path);
    path.address += 4;
    paths.push_back(std::move(path));
  }
  return std::nullopt;
}

}  // namespace tracegpu
