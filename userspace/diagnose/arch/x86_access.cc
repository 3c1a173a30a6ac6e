#include <algorithm>

#include "diagnose/arch/cpu.h"
#include "diagnose/arch/x86_decoding.h"

namespace tracegpu::arch {
namespace {

using Operand = ZydisDecodedOperand;

ZydisRegister whole(ZydisRegister part) { return ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, part); }

bool is_register(const Operand& operand, ZydisRegister name) {
  return operand.type == ZYDIS_OPERAND_TYPE_REGISTER && operand.reg.value == name;
}

bool writes(const Decoded& instruction, ZydisRegister name) {
  return std::ranges::any_of(operands_of(instruction), [&](const Operand& operand) {
    return operand.type == ZYDIS_OPERAND_TYPE_REGISTER && whole(operand.reg.value) == name &&
           (operand.actions & ZYDIS_OPERAND_ACTION_MASK_WRITE) != 0;
  });
}

// The constant that the instruction adds to the register, or 0.
std::int64_t step_of(const Decoded& instruction, ZydisRegister name) {
  const Operand& source = instruction.operands[1];
  if (!is_register(instruction.operands[0], name)) return 0;
  const bool constant = source.type == ZYDIS_OPERAND_TYPE_IMMEDIATE;
  switch (instruction.info.mnemonic) {
    case ZYDIS_MNEMONIC_ADD:
      return constant ? source.imm.value.s : 0;
    case ZYDIS_MNEMONIC_SUB:
      return constant ? -source.imm.value.s : 0;
    case ZYDIS_MNEMONIC_INC:
      return 1;
    case ZYDIS_MNEMONIC_DEC:
      return -1;
    default:
      return 0;
  }
}

// The constant that the instruction multiplies by to give the register, or 1.
std::uint64_t factor_of(const Decoded& instruction) {
  const Operand& source = instruction.operands[1];
  const Operand& third = instruction.operands[2];
  const ZydisMnemonic mnemonic = instruction.info.mnemonic;
  if (mnemonic == ZYDIS_MNEMONIC_SHL && source.type == ZYDIS_OPERAND_TYPE_IMMEDIATE && source.imm.value.u < 16)
    return std::uint64_t{1} << source.imm.value.u;
  if (mnemonic == ZYDIS_MNEMONIC_LEA && source.mem.base == ZYDIS_REGISTER_NONE && source.mem.scale > 0)
    return source.mem.scale;
  if (mnemonic == ZYDIS_MNEMONIC_IMUL && third.type == ZYDIS_OPERAND_TYPE_IMMEDIATE && third.imm.value.s > 0)
    return third.imm.value.u;
  return 1;
}

class FaultingCode {
 public:
  explicit FaultingCode(const Fault& fault)
      : fault_(fault), after_(decode_all(fault.code_bytes)), before_(decode_up_to_end(fault.code_before)) {
    // What lies above a jump, a call or a return did not run just before the fault, or left no trace in the registers.
    const auto barrier = std::find_if(before_.rbegin(), before_.rend(), [](const Decoded& each) {
      const ZydisInstructionCategory category = each.info.meta.category;
      return category == ZYDIS_CATEGORY_UNCOND_BR || category == ZYDIS_CATEGORY_CALL || category == ZYDIS_CATEGORY_RET;
    });
    before_.erase(before_.begin(), barrier.base());
  }

  const Decoded* instruction() const { return after_.empty() ? nullptr : after_.data(); }

  std::optional<std::uint64_t> value_of(ZydisRegister name) const {
    if (name == ZYDIS_REGISTER_NONE) return 0;
    if (name == ZYDIS_REGISTER_RIP) return number(fault_.snapshot.pc) + after_[0].info.length;
    const char* text = ZydisRegisterGetString(whole(name));
    const auto found = std::ranges::find(fault_.registers, text != nullptr ? text : "", &Register::name);
    return found != fault_.registers.end() ? std::optional(number(found->value)) : std::nullopt;
  }

  std::optional<Access> access_through(const Operand& operand) const {
    const auto& memory = operand.mem;
    const bool thread_local_storage = memory.segment == ZYDIS_REGISTER_FS || memory.segment == ZYDIS_REGISTER_GS;
    const auto base = value_of(memory.base);
    if (operand.type != ZYDIS_OPERAND_TYPE_MEMORY || memory.type == ZYDIS_MEMOP_TYPE_AGEN || thread_local_storage ||
        !base || after_[0].info.address_width != 64) {
      return std::nullopt;
    }
    Access access{.instruction = after_[0].text,
                  .size = std::max<std::uint64_t>(operand.size / 8, 1),
                  .base = *base,
                  .scale = std::max<std::uint64_t>(memory.scale, 1),
                  .displacement = memory.disp.value,
                  .through_stack_pointer = memory.base == ZYDIS_REGISTER_RSP};
    if (memory.type == ZYDIS_MEMOP_TYPE_VSIB) {
      // A gather keeps its indexes in a vector, so the one that faulted is found from the address.
      if (!fault_.address) return std::nullopt;
      access.index = static_cast<std::int64_t>(number(*fault_.address) - *base - access.displacement) /
                     static_cast<std::int64_t>(access.scale);
    } else if (memory.index != ZYDIS_REGISTER_NONE) {
      access.index = value_of(memory.index);
    }
    access.address = Address{access.base + access.index.value_or(0) * access.scale + access.displacement};
    access.must_be_aligned = needs_alignment(access.size);
    access.stride = stride_of(memory.base, access.size);
    if (!access.index && memory.base != ZYDIS_REGISTER_NONE) find_terms(memory.base, access);
    if (access.index && access.scale == 1 && memory.index != ZYDIS_REGISTER_NONE)
      find_scale(before_.size(), memory.base, memory.index, access);
    note_copy(memory.base, access);
    return access;
  }

 private:
  bool needs_alignment(std::uint64_t size) const {
    const ZydisExceptionClass kind = after_[0].info.meta.exception_class;
    const bool legacy = after_[0].info.encoding == ZYDIS_INSTRUCTION_ENCODING_LEGACY;
    return size >= 16 && size <= 64 &&
           (legacy || kind == ZYDIS_EXCEPTION_CLASS_AVX1 || kind == ZYDIS_EXCEPTION_CLASS_E1 ||
            kind == ZYDIS_EXCEPTION_CLASS_E1NF);
  }

  std::int64_t stride_of(ZydisRegister pointer, std::uint64_t size) const {
    if (after_[0].info.meta.category == ZYDIS_CATEGORY_STRINGOP) return static_cast<std::int64_t>(size);
    for (const std::vector<Decoded>* code : {&after_, &before_}) {
      for (const Decoded& each : *code) {
        if (const std::int64_t step = step_of(each, pointer); step != 0) return step;
      }
    }
    return 0;
  }

  // The place in `before_` of the last instruction ahead of `end` that wrote the register.
  std::optional<std::size_t> last_write(ZydisRegister name, std::size_t end) const {
    while (end-- > 0) {
      if (writes(before_[end], name)) return end;
    }
    return std::nullopt;
  }

  // The value that the register had at that instruction, if it still has it.
  std::optional<std::uint64_t> value_at(std::size_t place, ZydisRegister name) const {
    const auto written = last_write(whole(name), before_.size());
    return name == ZYDIS_REGISTER_RIP || (written && *written >= place) ? std::nullopt : value_of(name);
  }

  // Of two terms, the one that had just been multiplied is the index.
  void find_scale(std::size_t end, ZydisRegister of_base, ZydisRegister of_index, Access& access) const {
    for (const ZydisRegister name : {of_index, of_base}) {
      const auto place = last_write(name, end);
      const std::uint64_t factor = place ? factor_of(before_[*place]) : 1;
      const std::uint64_t scaled = name == of_index ? access.index.value_or(0) : access.base;
      if (factor == 1 || static_cast<std::int64_t>(scaled) % static_cast<std::int64_t>(factor) != 0) continue;
      if (name != of_index) access.base = access.index.value_or(0);
      access.index = static_cast<std::int64_t>(scaled) / static_cast<std::int64_t>(factor);
      access.scale = factor;
      return;
    }
  }

  void find_terms(ZydisRegister pointer, Access& access) const {
    const auto place = last_write(pointer, before_.size());
    if (!place || !is_register(before_[*place].operands[0], pointer)) return;
    const Operand& source = before_[*place].operands[1];
    const ZydisMnemonic mnemonic = before_[*place].info.mnemonic;
    const std::uint64_t sum = access.base;
    if (mnemonic == ZYDIS_MNEMONIC_ADD && source.type == ZYDIS_OPERAND_TYPE_REGISTER) {
      if (const auto added = value_at(*place, source.reg.value)) {
        access.base = sum - *added;
        access.index = added;
        find_scale(*place, pointer, source.reg.value, access);
      }
    } else if (mnemonic == ZYDIS_MNEMONIC_LEA && source.mem.index != ZYDIS_REGISTER_NONE) {
      // The sum has often taken the place of one of its terms, which is then found from the other.
      const auto base = value_at(*place, source.mem.base), index = value_at(*place, source.mem.index);
      const std::int64_t scale = source.mem.scale;
      const std::uint64_t terms = sum - source.mem.disp.value;
      if (!base && !index) return;
      const std::uint64_t found_base = base ? *base : terms - *index * scale;
      const std::uint64_t found_index = index ? *index : static_cast<std::int64_t>(terms - found_base) / scale;
      if (found_base + found_index * scale != terms) return;
      access.base = found_base;
      access.index = found_index;
      access.scale = scale;
      access.displacement += source.mem.disp.value;
    }
  }

  // glibc's routines return the destination, so they keep it in rax while rdi and rsi move.
  void note_copy(ZydisRegister pointer, Access& access) const {
    const auto destination = value_of(ZYDIS_REGISTER_RAX), to = value_of(ZYDIS_REGISTER_RDI);
    const auto from = value_of(ZYDIS_REGISTER_RSI), length = value_of(ZYDIS_REGISTER_RDX);
    if (!destination || !to || !from || !length || access.through_stack_pointer) return;
    // rep stosb needs rax for the byte, so memset moves the destination to rdx.
    const bool fills = after_[0].info.mnemonic == ZYDIS_MNEMONIC_STOSB;
    access.start_if_copying = Address{fills                           ? *length
                                      : pointer == ZYDIS_REGISTER_RSI ? *from - (*to - *destination)
                                                                      : *destination};
    access.length_if_copying = fills ? 0 : static_cast<std::int64_t>(*length);
  }

  const Fault& fault_;
  std::vector<Decoded> after_;  // from the faulting instruction on
  std::vector<Decoded> before_;
};

}  // namespace

std::optional<Access> x86_access(const Fault& fault) {
  if (fault.access == "fetch") return std::nullopt;
  const FaultingCode code(fault);
  const Decoded* instruction = code.instruction();
  if (instruction == nullptr) return std::nullopt;
  const ZydisInstructionCategory category = instruction->info.meta.category;
  std::optional<Access> chosen;
  for (const Operand& operand : operands_of(*instruction)) {
    std::optional<Access> access = code.access_through(operand);
    if (!access) continue;
    if (fault.address ? *fault.address - access->address < access->size : !x86.is_canonical(access->address))
      return access;
    if (!fault.address && operand.visibility == ZYDIS_OPERAND_VISIBILITY_EXPLICIT && !chosen)
      chosen = std::move(access);
  }
  if (fault.address) return std::nullopt;
  if (category == ZYDIS_CATEGORY_RET) return Access{instruction->text, Access::Kind::return_from_call};
  const Operand& target = instruction->operands[0];
  if ((category == ZYDIS_CATEGORY_CALL || category == ZYDIS_CATEGORY_UNCOND_BR) &&
      target.type == ZYDIS_OPERAND_TYPE_REGISTER) {
    const std::uint64_t value = code.value_of(target.reg.value).value_or(0);
    return Access{
        .instruction = instruction->text, .kind = Access::Kind::branch, .address = Address{value}, .base = value};
  }
  return chosen;
}

std::optional<Division> x86_division(const Fault& fault) {
  const FaultingCode code(fault);
  const Decoded* instruction = code.instruction();
  if (instruction == nullptr ||
      (instruction->info.mnemonic != ZYDIS_MNEMONIC_DIV && instruction->info.mnemonic != ZYDIS_MNEMONIC_IDIV)) {
    return std::nullopt;
  }
  Division division{instruction->text};
  const Operand& divisor = instruction->operands[0];
  // A byte may be the second of its register, as ah is.
  if (divisor.type != ZYDIS_OPERAND_TYPE_REGISTER || divisor.size < 16) return division;
  const int unused_bits = 64 - divisor.size;
  if (const auto value = code.value_of(divisor.reg.value))
    division.divisor = static_cast<std::int64_t>(*value << unused_bits) >> unused_bits;
  return division;
}

}  // namespace tracegpu::arch
