// arm64's instructions, through Capstone. A division by zero gives 0 there, and is never a fault.
#include <capstone/capstone.h>
#include <fmt/core.h>

#include <algorithm>
#include <span>

#include "base/bytes.h"
#include "diagnose/arch/cpu.h"

namespace tracegpu::arch {
namespace {

struct Arm64Decoded {
  std::string mnemonic;
  std::string text;
  cs_arm64 detail{};

  std::span<const cs_arm64_op> operands() const { return {detail.operands, detail.op_count}; }
  bool has_register(std::size_t at) const { return at < detail.op_count && detail.operands[at].type == ARM64_OP_REG; }
  bool has_constant(std::size_t at) const { return at < detail.op_count && detail.operands[at].type == ARM64_OP_IMM; }
  unsigned register_at(std::size_t at) const { return has_register(at) ? detail.operands[at].reg : ARM64_REG_INVALID; }
};

// The extensions that code built for a newer CPU most often trips over, by their encodings. Capstone 4 knows none of
// them.
constexpr struct {
  std::uint32_t mask, value;
  std::string_view feature;
} arm64_extensions[] = {{0x1e000000, 0x04000000, "sve"},     {0x9e000000, 0x80000000, "sme"},
                        {0x3f200c00, 0x38200000, "atomics"}, {0x3fa07c00, 0x08a07c00, "atomics"},
                        {0x9fe0fc00, 0x0e809400, "asimddp"}, {0xdfe0f400, 0x4e80a400, "i8mm"},
                        {0xbfe0ec00, 0x2e40ec00, "bf16"}};

class Arm64Code {
 public:
  Arm64Code() {
    cs_open(CS_ARCH_ARM64, CS_MODE_ARM, &handle_);
    cs_option(handle_, CS_OPT_DETAIL, CS_OPT_ON);
  }
  ~Arm64Code() { cs_close(&handle_); }
  Arm64Code(const Arm64Code&) = delete;
  Arm64Code& operator=(const Arm64Code&) = delete;

  // One for each word. One that is not known has no mnemonic.
  std::vector<Arm64Decoded> decode(const std::string& hex_bytes) const {
    const std::vector<std::uint8_t> bytes = bytes_of_code(hex_bytes);
    std::vector<Arm64Decoded> all(bytes.size() / 4);
    for (std::size_t i = 0; i < all.size(); i++) {
      cs_insn* found = nullptr;
      if (cs_disasm(handle_, &bytes[4 * i], 4, 0, 1, &found) != 1) continue;
      all[i] = {found->mnemonic,
                fmt::format("{}{}{}", found->mnemonic, found->op_str[0] != 0 ? " " : "", found->op_str),
                found->detail->arm64};
      cs_free(found, 1);
    }
    return all;
  }

  // "x3" for w3 too.
  std::string whole_name(unsigned number) const {
    const char* known = cs_reg_name(handle_, number);
    const std::string name = known != nullptr ? known : "";
    return name == "fp" ? "x29" : name == "lr" ? "x30" : name.starts_with('w') ? "x" + name.substr(1) : name;
  }

  std::uint64_t size_of(const cs_arm64_op& operand) const {
    if (operand.vas != ARM64_VAS_INVALID) return 16;
    const char* name = cs_reg_name(handle_, operand.reg);
    const std::size_t rank = std::string_view("bhwxq").find(name[0] == 's' ? 'w' : name[0] == 'v' ? 'q' : name[0]);
    return rank != std::string_view::npos ? 1U << rank : 8;
  }

 private:
  csh handle_ = 0;
};

// The CPU ignores the top byte of an address. What would be left of a number that is no pointer is not taken for one.
std::uint64_t without_tag(std::uint64_t address) {
  const std::uint64_t rest = address << 8 >> 8;
  return rest >= 0x10000 && rest >> 52 == 0 ? rest : address;
}

class Arm64Fault {
 public:
  explicit Arm64Fault(const Fault& fault)
      : fault_(fault), after_(code_.decode(fault.code_bytes)), before_(code_.decode(fault.code_before)) {
    // What lies above a jump, a call or a return did not run just before the fault.
    const auto barrier = std::find_if(before_.rbegin(), before_.rend(), [](const Arm64Decoded& each) {
      return std::ranges::count(std::array{"", "b", "bl", "br", "blr", "ret"}, each.mnemonic) > 0;
    });
    before_.erase(before_.begin(), barrier.base());
  }

  std::optional<Access> access() const {
    // A return to a bad address faults there, with that address still in the link register.
    if (fault_.access == "fetch") {
      const bool returned = named("x30") == number(fault_.snapshot.pc);
      return returned ? std::optional(Access{"ret", Access::Kind::return_from_call}) : std::nullopt;
    }
    if (after_.empty() || !fault_.address) return std::nullopt;
    const Arm64Decoded& it = after_[0];
    const auto operands = it.operands();
    const auto memory = std::ranges::find(operands, ARM64_OP_MEM, &cs_arm64_op::type);
    const auto base = memory != operands.end() ? value_of(memory->mem.base) : std::nullopt;
    if (!base) return std::nullopt;
    Access access{.instruction = it.text,
                  .base = without_tag(*base),
                  .displacement = memory->mem.disp,
                  .through_stack_pointer = memory->mem.base == ARM64_REG_SP};
    for (auto data = operands.begin(); data != memory; ++data)
      access.size += data->type == ARM64_OP_REG ? code_.size_of(*data) : 0;
    if (it.mnemonic.ends_with('b') || access.size == 0) access.size = 1;
    if (it.mnemonic.ends_with('h')) access.size = 2;
    if (it.mnemonic == "ldrsw") access.size = 4;
    if (memory->mem.index != ARM64_REG_INVALID) set_index(*memory, memory->mem.index, access);
    access.address = Address{access.base + access.index.value_or(0) * access.scale + access.displacement};
    if ((number(*fault_.address) - number(access.address)) << 8 >> 8 >= access.size) return std::nullopt;
    const auto after = std::next(memory);
    access.stride = !it.detail.writeback                                     ? stride_of(memory->mem.base)
                    : after != operands.end() && after->type == ARM64_OP_IMM ? after->imm
                                                                             : memory->mem.disp;
    if (!access.index) find_terms(memory->mem.base, access);
    note_copy(access);
    return access;
  }

 private:
  std::optional<std::uint64_t> named(const std::string& name) const {
    const auto found = std::ranges::find(fault_.registers, name, &Register::name);
    return found != fault_.registers.end() ? std::optional(number(found->value)) : std::nullopt;
  }
  std::optional<std::uint64_t> value_of(unsigned number) const { return named(code_.whole_name(number)); }

  void set_index(const cs_arm64_op& operand, unsigned number, Access& access) const {
    const std::uint64_t value = value_of(number).value_or(0);
    access.index = operand.ext == ARM64_EXT_SXTW   ? static_cast<std::uint64_t>(static_cast<std::int32_t>(value))
                   : operand.ext == ARM64_EXT_UXTW ? static_cast<std::uint32_t>(value)
                                                   : value;
    access.scale = operand.shift.type == ARM64_SFT_LSL && operand.shift.value < 16 ? 1U << operand.shift.value : 1;
  }

  std::int64_t stride_of(unsigned pointer) const {
    for (const std::vector<Arm64Decoded>* code : {&after_, &before_}) {
      for (const Arm64Decoded& each : *code) {
        if (each.register_at(0) != pointer || each.register_at(1) != pointer || !each.has_constant(2)) continue;
        const std::int64_t step = each.detail.operands[2].imm << each.detail.operands[2].shift.value % 16;
        if (each.mnemonic == "add" || each.mnemonic == "sub") return each.mnemonic == "add" ? step : -step;
      }
    }
    return 0;
  }

  // This errs towards yes.
  bool may_write(const Arm64Decoded& it, unsigned number) const {
    const auto is_it = [&](unsigned other) { return code_.whole_name(other) == code_.whole_name(number); };
    const bool only_reads = it.mnemonic.starts_with("st") || it.mnemonic == "cmp";
    return (!only_reads &&
            (is_it(it.register_at(0)) || (it.mnemonic.starts_with("ldp") && is_it(it.register_at(1))))) ||
           it.detail.writeback;
  }

  // The pointer may be a sum that was just made. One of its terms must still be in its register.
  void find_terms(unsigned pointer, Access& access) const {
    const auto writes = [&](unsigned number) {
      return [=, this](const Arm64Decoded& each) { return may_write(each, number); };
    };
    const auto sum = std::find_if(before_.rbegin(), before_.rend(), writes(pointer));
    if (sum == before_.rend() || sum->mnemonic != "add" || sum->register_at(0) != pointer || !sum->has_register(2))
      return;
    const auto is_intact = [&](std::size_t at) {
      return std::none_of(before_.rbegin(), std::next(sum), writes(sum->register_at(at)));
    };
    Access terms = access;
    set_index(sum->detail.operands[2], sum->register_at(2), terms);
    if (is_intact(2)) {
      terms.base = access.base - terms.index.value_or(0) * terms.scale;
    } else if (is_intact(1)) {
      terms.base = without_tag(value_of(sum->register_at(1)).value_or(0));
      terms.index = static_cast<std::int64_t>(access.base - terms.base) / static_cast<std::int64_t>(terms.scale);
    } else {
      return;
    }
    access = terms;
  }

  // glibc's routines keep the destination in x0. Its copies have the ends of the source and the destination in x4 and
  // x5.
  void note_copy(Access& access) const {
    if (access.through_stack_pointer) return;
    const std::uint64_t destination = named("x0").value_or(0), length = named("x5").value_or(0) - destination;
    access.start_if_copying =
        Address{without_tag(fault_.access == "write" ? destination : named("x4").value_or(0) - length)};
    access.length_if_copying = static_cast<std::int64_t>(length);
  }

  const Fault& fault_;
  Arm64Code code_;
  std::vector<Arm64Decoded> after_;  // from the faulting instruction on
  std::vector<Arm64Decoded> before_;
};

std::optional<Instruction> decode_arm64(const std::string& hex_bytes) {
  constexpr std::uint32_t autiasp = 0xd50323bf, autibsp = 0xd50323ff, retaa = 0xd65f0bff, retab = 0xd65f0fff;
  const std::vector<std::uint8_t> bytes = bytes_of_code(hex_bytes);
  const auto word = read_at<std::uint32_t>(as_bytes(bytes.data(), bytes.size()), 0);
  if (!word) return std::nullopt;
  if (*word == autiasp || *word == autibsp || *word == retaa || *word == retab)
    return Instruction{.checks_return_address = true};
  const Arm64Decoded known = Arm64Code().decode(hex_bytes).at(0);
  for (const auto& [mask, value, feature] : arm64_extensions) {
    if ((*word & mask) == value)
      return Instruction{known.text.empty() ? fmt::format(".inst {:#010x}", *word) : known.text, std::string(feature)};
  }
  return known.text.empty() ? std::nullopt
                            : std::optional(Instruction{.text = known.text, .is_trap = known.mnemonic == "brk"});
}

}  // namespace

const Cpu arm64{.faulting_access = [](const Fault& fault) { return Arm64Fault(fault).access(); },
                .decode = decode_arm64,
                .address_bits = 48};

}  // namespace tracegpu::arch
