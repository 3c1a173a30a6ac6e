#include "capture/arch/cuda_error_log.h"

#include <Zydis/Zydis.h>

#include <set>
#include <span>
#include <vector>

#include "bpf/cuda_probe_records.h"

namespace tracegpu {
namespace {

// A point in the code, with the registers that hold the address of the message there.
struct CodePath {
  std::uint64_t address = 0;
  std::set<ZydisRegister> holders;
};

ZydisRegister whole_register(const ZydisDecodedOperand& operand) {
  if (operand.type != ZYDIS_OPERAND_TYPE_REGISTER) return ZYDIS_REGISTER_NONE;
  return ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, operand.reg.value);
}

// Of a direct branch, or of an operand that is relative to the instruction.
std::optional<std::uint64_t> fixed_address(const ZydisDisassembledInstruction& instruction, int operand) {
  ZyanU64 address = 0;
  const ZyanStatus status = ZydisCalcAbsoluteAddress(&instruction.info, &instruction.operands[operand],
                                                     instruction.runtime_address, &address);
  return ZYAN_SUCCESS(status) ? std::optional(address) : std::nullopt;
}

void track_message(const ImageReader& read, const ZydisDisassembledInstruction& instruction, CodePath& path) {
  constexpr std::string_view message = TG_CUDA_ERROR_FORMAT;
  bool gives_message = false;
  if (instruction.info.mnemonic == ZYDIS_MNEMONIC_LEA) {
    const auto address = fixed_address(instruction, 1);
    gives_message = address && read(*address, message.size()) == message;
  } else if (instruction.info.mnemonic == ZYDIS_MNEMONIC_MOV) {
    gives_message = path.holders.contains(whole_register(instruction.operands[1]));
  }
  for (const ZydisDecodedOperand& operand : std::span(instruction.operands, instruction.info.operand_count)) {
    if ((operand.actions & ZYDIS_OPERAND_ACTION_MASK_WRITE) != 0) path.holders.erase(whole_register(operand));
  }
  const ZydisRegister written = whole_register(instruction.operands[0]);
  if (gives_message && written != ZYDIS_REGISTER_NONE) path.holders.insert(written);
}

}  // namespace

std::optional<std::uint64_t> find_error_log(const ImageReader& read, std::uint64_t entry) {
  constexpr std::size_t most_instructions = 512;
  constexpr std::uint64_t longest_function = 4096;
  std::vector<CodePath> paths{{entry, {}}};
  std::set<std::uint64_t> visited;
  while (!paths.empty() && visited.size() < most_instructions) {
    CodePath path = std::move(paths.back());
    paths.pop_back();
    if (!visited.insert(path.address).second) continue;
    const std::string bytes = read(path.address, ZYDIS_MAX_INSTRUCTION_LENGTH);
    ZydisDisassembledInstruction instruction;
    if (!ZYAN_SUCCESS(ZydisDisassembleIntel(ZYDIS_MACHINE_MODE_LONG_64, path.address, bytes.data(), bytes.size(),
                                            &instruction))) {
      continue;
    }
    const ZydisInstructionCategory category = instruction.info.meta.category;
    const bool calls = category == ZYDIS_CATEGORY_CALL, jumps = category == ZYDIS_CATEGORY_UNCOND_BR;
    const bool branches = calls || jumps || category == ZYDIS_CATEGORY_COND_BR;
    const bool is_direct = branches && instruction.operands[0].type == ZYDIS_OPERAND_TYPE_IMMEDIATE;
    if (const auto target = is_direct ? fixed_address(instruction, 0) : std::nullopt) {
      const bool is_far = std::max(*target, path.address) - std::min(*target, path.address) > longest_function;
      const bool enters_function = calls || (jumps && is_far);
      if (enters_function && path.holders.contains(ZYDIS_REGISTER_RDX)) return target;
      // Driver 595 passes the message to a small function, which then goes on to the log.
      if (!enters_function || path.holders.contains(ZYDIS_REGISTER_RDI)) paths.push_back({*target, path.holders});
    }
    if (jumps || category == ZYDIS_CATEGORY_RET) continue;
    if (calls) path.holders.clear();
    track_message(read, instruction, path);
    path.address += instruction.info.length;
    paths.push_back(std::move(path));
  }
  return std::nullopt;
}

}  // namespace tracegpu
