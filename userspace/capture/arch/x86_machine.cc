#include "capture/arch/x86_machine.h"

#include <algorithm>
#include <span>

namespace tracegpu::arch {
namespace {

constexpr std::array general_registers{ZYDIS_REGISTER_R15, ZYDIS_REGISTER_R14, ZYDIS_REGISTER_R13, ZYDIS_REGISTER_R12,
                                       ZYDIS_REGISTER_RBP, ZYDIS_REGISTER_RBX, ZYDIS_REGISTER_R11, ZYDIS_REGISTER_R10,
                                       ZYDIS_REGISTER_R9,  ZYDIS_REGISTER_R8,  ZYDIS_REGISTER_RAX, ZYDIS_REGISTER_RCX,
                                       ZYDIS_REGISTER_RDX, ZYDIS_REGISTER_RSI, ZYDIS_REGISTER_RDI};
constexpr int stack_pointer = 19;

std::optional<Symbol> plus(std::optional<Symbol> value, std::int64_t amount) {
  if (!value || value->is_in_memory || __builtin_add_overflow(value->offset, amount, &value->offset))
    return std::nullopt;
  return value;
}

}  // namespace

int index_of(ZydisRegister name) {
  const ZydisRegister whole = ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, name);
  if (whole == ZYDIS_REGISTER_RSP) return stack_pointer;
  const auto* found = std::ranges::find(general_registers, whole);
  return found != general_registers.end() ? static_cast<int>(found - general_registers.begin()) : TG_NO_REGISTER;
}

SymbolicMachine::SymbolicMachine() {
  for (int index = 0; index < std::ssize(general_registers); index++) registers_.at(index).value = Symbol{index};
  registers_[stack_pointer].value = Symbol{stack_pointer};
}

std::optional<Symbol> SymbolicMachine::address_of(const ZydisDecodedOperand& operand) const {
  const ZydisDecodedOperandMem& memory = operand.mem;
  const Content& base = registers_.at(index_of(memory.base));
  const bool is_plain = memory.index == ZYDIS_REGISTER_NONE && memory.segment != ZYDIS_REGISTER_FS &&
                        memory.segment != ZYDIS_REGISTER_GS && !base.is_narrow;
  return is_plain ? plus(base.value, memory.disp.value) : std::nullopt;
}

SymbolicMachine::Content SymbolicMachine::load(const std::optional<Symbol>& address) const {
  if (!address) return {};
  if (const auto known = stored_.find(*address); known != stored_.end()) return known->second;
  // A store through another register, or a call, may have reached the same place.
  if (has_effects_) return {};
  return {Symbol{address->base, address->offset, true}};
}

SymbolicMachine::Content SymbolicMachine::read(const ZydisDecodedOperand& operand) const {
  if (operand.type == ZYDIS_OPERAND_TYPE_IMMEDIATE) return {Symbol{.offset = operand.imm.value.s}};
  if (operand.type == ZYDIS_OPERAND_TYPE_REGISTER) return registers_.at(index_of(operand.reg.value));
  return operand.type == ZYDIS_OPERAND_TYPE_MEMORY ? load(address_of(operand)) : Content();
}

void SymbolicMachine::store(const std::optional<Symbol>& address, const Content& content) {
  constexpr std::size_t most_stores = 64;
  has_effects_ = true;
  std::erase_if(stored_, [&](const auto& each) {
    const Symbol& other = each.first;
    return !address || other.base != address->base || (other.offset - address->offset) / 4 == 0;
  });
  if (address && content.value && stored_.size() < most_stores) stored_[*address] = content;
}

void SymbolicMachine::write(const ZydisDecodedOperand& operand, Content content) {
  if (operand.size != 32 && operand.size != 64) content = {};
  content.is_narrow = content.is_narrow || operand.size == 32;
  if (operand.type == ZYDIS_OPERAND_TYPE_MEMORY) {
    // A wide store reaches the places of others.
    if (operand.size > 32) store(plus(address_of(operand), 4), {});
    store(operand.size <= 64 ? address_of(operand) : std::nullopt, content);
  } else if (const int index = index_of(operand.reg.value); index != TG_NO_REGISTER) {
    registers_.at(index) = content;
  }
}

SymbolicMachine::Content SymbolicMachine::pop() {
  std::optional<Symbol>& sp = registers_[stack_pointer].value;
  const Content top = load(sp);
  sp = plus(sp, 8);
  return top;
}

void SymbolicMachine::forget_written(const ZydisDisassembledInstruction& instruction) {
  for (const ZydisDecodedOperand& operand : std::span(instruction.operands, instruction.info.operand_count)) {
    if ((operand.actions & ZYDIS_OPERAND_ACTION_MASK_WRITE) != 0) write(operand, {});
  }
}

void SymbolicMachine::run(const ZydisDisassembledInstruction& instruction) {
  const ZydisDecodedOperand &first = instruction.operands[0], &second = instruction.operands[1];
  const ZydisMnemonic mnemonic = instruction.info.mnemonic;
  const bool is_twice = first.type == ZYDIS_OPERAND_TYPE_REGISTER && second.type == ZYDIS_OPERAND_TYPE_REGISTER &&
                        first.reg.value == second.reg.value;
  const bool by_constant = second.type == ZYDIS_OPERAND_TYPE_IMMEDIATE;
  const ZydisAccessedFlags* flags = instruction.info.cpu_flags;
  if (flags != nullptr && (flags->modified | flags->set_0 | flags->set_1 | flags->undefined) != 0) tested_.reset();
  Content& sp = registers_[stack_pointer];

  if (mnemonic == ZYDIS_MNEMONIC_MOV) {
    write(first, read(second));
  } else if (mnemonic == ZYDIS_MNEMONIC_LEA) {
    write(first, {address_of(second)});
  } else if ((mnemonic == ZYDIS_MNEMONIC_ADD || mnemonic == ZYDIS_MNEMONIC_SUB) && by_constant) {
    const Content before = read(first);
    write(first,
          {plus(before.value, (mnemonic == ZYDIS_MNEMONIC_ADD ? 1 : -1) * second.imm.value.s), before.is_narrow});
  } else if (mnemonic == ZYDIS_MNEMONIC_XOR && is_twice) {
    write(first, {Symbol{}});
  } else if (mnemonic == ZYDIS_MNEMONIC_TEST && is_twice && first.size == 32) {
    tested_ = read(first).value;
  } else if (mnemonic == ZYDIS_MNEMONIC_PUSH && instruction.info.operand_width == 64) {
    const Content pushed = read(first);
    sp.value = plus(sp.value, -8);
    store(sp.value, pushed);
  } else if (mnemonic == ZYDIS_MNEMONIC_POP && instruction.info.operand_width == 64) {
    write(first, pop());
  } else if (mnemonic == ZYDIS_MNEMONIC_LEAVE) {
    Content& frame = registers_.at(index_of(ZYDIS_REGISTER_RBP));
    sp = frame;
    frame = pop();
  } else if (mnemonic == ZYDIS_MNEMONIC_CALL) {
    // The registers that a function must preserve come first in pt_regs.
    std::fill(registers_.begin() + index_of(ZYDIS_REGISTER_R11), registers_.begin() + general_registers.size(),
              Content());
    tested_.reset();
    has_effects_ = true;
  } else {
    forget_written(instruction);
  }
}

bool SymbolicMachine::merge(const SymbolicMachine& other) {
  bool changed = other.has_effects_ && !has_effects_;
  has_effects_ = has_effects_ || other.has_effects_;
  for (std::size_t index = 0; index < registers_.size(); index++) {
    Content& own = registers_.at(index);
    if (!own.value || own.value == other.registers_.at(index).value) continue;
    own = {};
    changed = true;
  }
  const auto differs = [&](const auto& each) { return other.load(each.first).value != each.second.value; };
  return std::erase_if(stored_, differs) > 0 || changed;
}

}  // namespace tracegpu::arch
