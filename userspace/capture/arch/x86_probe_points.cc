// On x86-64 the kernel emulates only pushes, jumps and calls, and older kernels forget the shadow stack in a call. So a
// probe is on a push or a jump. A function that makes a call before either is probed at that call, but only on a host
// where no process can have a shadow stack.
#include "capture/arch/probe_points.h"

#include <algorithm>
#include <set>
#include <vector>

#include "capture/arch/x86_machine.h"
#include "capture/proc_files.h"

namespace tracegpu::arch {
namespace {

constexpr std::size_t most_steps = 4096;
constexpr std::size_t most_sites_of_a_function = 16;
constexpr unsigned char plain_call = 0xe8;
constexpr unsigned if_zero = 4, if_not_zero = 5;

struct Instruction : ZydisDisassembledInstruction {
  bool is(ZydisInstructionCategory category) const { return info.meta.category == category; }
  bool jumps() const { return is(ZYDIS_CATEGORY_UNCOND_BR) || is(ZYDIS_CATEGORY_COND_BR); }
  bool is_direct() const { return operands[0].type == ZYDIS_OPERAND_TYPE_IMMEDIATE; }
  bool is_plain_call() const { return is(ZYDIS_CATEGORY_CALL) && info.opcode == plain_call && info.length == 5; }
  std::uint64_t next() const { return runtime_address + info.length; }
  std::uint64_t target() const { return next() + operands[0].imm.value.u; }

  // As arch/x86/kernel/uprobes.c has it, in every kernel that we run on. That takes no prefix but a push's REX.B.
  bool is_emulated() const {
    const bool is_plain = info.opcode_map == ZYDIS_OPCODE_MAP_DEFAULT;
    if (is_plain && (info.opcode & 0xf8) == 0x50)
      return info.length == 1 || (info.length == 2 && info.raw.prefixes[0].value == 0x41);
    if (info.raw.prefix_count != 0 || info.encoding != ZYDIS_INSTRUCTION_ENCODING_LEGACY) return false;
    if (!is_plain) return info.opcode_map == ZYDIS_OPCODE_MAP_0F && (info.opcode & 0xf0) == 0x80;
    return (info.opcode & 0xf0) == 0x70 || info.opcode == 0xe9 || info.opcode == 0xeb;
  }

  // The stack protector compares its copy of the canary with the thread's, at fs:0x28.
  bool checks_canary() const {
    return info.mnemonic != ZYDIS_MNEMONIC_MOV && operands[1].type == ZYDIS_OPERAND_TYPE_MEMORY &&
           operands[1].mem.segment == ZYDIS_REGISTER_FS && operands[1].mem.disp.value == 0x28;
  }

  unsigned condition() const { return is(ZYDIS_CATEGORY_COND_BR) ? info.opcode & 0xfU : unsigned{TG_ALWAYS}; }

  // Where control goes next if its condition is false, and if it is true. 0 stands for nowhere.
  std::array<std::uint64_t, 2> successors() const {
    if (info.mnemonic == ZYDIS_MNEMONIC_UD2 || info.mnemonic == ZYDIS_MNEMONIC_INT3) return {};
    if (!jumps()) return {0, next()};
    return {is(ZYDIS_CATEGORY_COND_BR) ? next() : 0, target()};
  }
};

std::optional<tg_operand> as_operand(const std::optional<Symbol>& symbol) {
  if (!symbol || symbol->offset != static_cast<std::int32_t>(symbol->offset)) return std::nullopt;
  return tg_operand{static_cast<std::int32_t>(symbol->offset), static_cast<std::uint8_t>(symbol->base),
                    static_cast<std::uint8_t>(symbol->is_in_memory)};
}

class ProbeSearch {
 public:
  using Sites = std::map<std::uint64_t, tg_probe_site>;

  ProbeSearch(const ImageReader& read, const ProbedFunction& function) : read_(read), function_(function) {}

  // The first emulated instruction of the prologue.
  std::optional<Sites::value_type> find_entry() {
    constexpr int longest_prologue = 32;
    SymbolicMachine machine;
    const Instruction* at = decode(function_.address);
    // A small function may call another before its first jump. That will do where it only matters that it ran.
    // Otherwise the call is the last place at which the arguments are known.
    const bool may_call = function_.needed_arguments == 0 && !function_.wants_result;
    for (int i = 0; at != nullptr && !at->is_emulated() && (may_call || !at->is_plain_call());
         i++, at = decode(at->next())) {
      if (i == longest_prologue || at->jumps() || (at->is(ZYDIS_CATEGORY_CALL) && !may_call) ||
          at->is(ZYDIS_CATEGORY_RET))
        return std::nullopt;
      machine.run(*at);
    }
    // A loop would pass the site more than once.
    if (at == nullptr || (at->jumps() && at->target() >= function_.address && at->target() < at->next()))
      return std::nullopt;
    const auto sp = as_operand(machine.value_of(index_of(ZYDIS_REGISTER_RSP)));
    if (!sp || sp->base != index_of(ZYDIS_REGISTER_RSP) || sp->is_in_memory != 0 || sp->offset > 0) return std::nullopt;
    tg_probe_site site{.row = function_.row, .enters = 1, .depth = -static_cast<std::uint32_t>(sp->offset)};
    for (unsigned position = 0;
         const ZydisRegister given : {ZYDIS_REGISTER_RDI, ZYDIS_REGISTER_RSI, ZYDIS_REGISTER_RDX, ZYDIS_REGISTER_RCX,
                                      ZYDIS_REGISTER_R8, ZYDIS_REGISTER_R9}) {
      const std::optional<int> holder = holder_of(machine, Symbol{index_of(given)});
      if (!holder && (function_.needed_arguments >> position & 1) != 0) return std::nullopt;
      site.places |= static_cast<std::uint64_t>(holder.value_or(0)) << 8 * position++;
    }
    return {{at->runtime_address, site}};
  }

  // Follows each path from the entry as far as its first way out. None if some path returns without one.
  std::optional<Sites> find_ways_out() {
    Sites sites;
    // Each machine has run since the last call or jump, so it knows which registers are copies of one another.
    std::vector<std::pair<std::uint64_t, SymbolicMachine>> paths{{function_.address, {}}};
    for (std::set<std::uint64_t> visited; !paths.empty();) {
      auto [address, recent] = std::move(paths.back());
      paths.pop_back();
      if (!visited.insert(address).second) continue;
      const Instruction* at = decode(address);
      if (at == nullptr || visited.size() > most_steps || leaves_unseen(*at) || at->is(ZYDIS_CATEGORY_RET))
        return std::nullopt;
      for (const bool holds : {false, true}) {
        const std::uint64_t next = successor(*at, holds);
        if (next == 0) continue;
        if (const auto way = at->jumps() && at->is_emulated() ? way_out(*at, holds, recent) : std::nullopt) {
          sites[address].condition = at->condition();
          sites[address].ways_out[holds ? 1 : 0] = *way;
        } else if (at->jumps() || at->is(ZYDIS_CATEGORY_CALL)) {
          paths.emplace_back(next, SymbolicMachine());
        } else {
          paths.emplace_back(next, recent).second.run(*at);
        }
      }
    }
    return !sites.empty() && sites.size() < most_sites_of_a_function ? std::optional(sites) : std::nullopt;
  }

 private:
  const Instruction* decode(std::uint64_t address) {
    const auto [entry, added] = decoded_.try_emplace(address);
    if (added) {
      const std::string bytes = read_(address, ZYDIS_MAX_INSTRUCTION_LENGTH);
      Instruction instruction{};
      if (ZYAN_SUCCESS(
              ZydisDisassembleIntel(ZYDIS_MACHINE_MODE_LONG_64, address, bytes.data(), bytes.size(), &instruction)))
        entry->second = instruction;
      if (entry->second && instruction.checks_canary()) after_canary_checks_.insert(instruction.next());
    }
    const std::optional<Instruction>& known = entry->second;
    return known ? &*known : nullptr;
  }

  bool is_inside(std::uint64_t address) const { return address - function_.address < function_.size; }

  // A conditional jump out of the function leads to the part of it that the compiler took to be cold.
  bool leaves_unseen(const Instruction& at) const {
    return at.is(ZYDIS_CATEGORY_UNCOND_BR) && (!at.is_direct() || !is_inside(at.target()));
  }

  // A call that does not return is the last of its function. A cold part aborts, throws or comes back.
  std::uint64_t successor(const Instruction& at, bool holds) const {
    // A smashed stack ends the process, though the code after that call may seem to go on.
    if (after_canary_checks_.contains(at.runtime_address) && at.condition() == (holds ? if_not_zero : if_zero))
      return 0;
    const std::uint64_t next = at.successors().at(holds ? 1 : 0);
    return is_inside(next) ? next : 0;
  }

  static std::optional<int> holder_of(const SymbolicMachine& machine, const Symbol& value) {
    std::optional<int> found;
    for (int index = 0; index < TG_NO_REGISTER; index++) {
      if (machine.value_of(index) == value && (!found || machine.is_narrow(*found))) found = index;
    }
    return found;
  }

  // What holds at every return that can be reached from `start`. None if there is none, or if some path is lost.
  std::optional<SymbolicMachine> at_returns(std::uint64_t start) {
    std::optional<SymbolicMachine> returned;
    std::map<std::uint64_t, SymbolicMachine> before{{start, {}}};
    for (std::set<std::uint64_t> due{start}; !due.empty();) {
      const Instruction* at = decode(due.extract(due.begin()).value());
      if (at == nullptr || ++steps_ > 64 * most_steps || leaves_unseen(*at)) return std::nullopt;
      SymbolicMachine machine = before.at(at->runtime_address);
      if (at->is(ZYDIS_CATEGORY_RET)) {
        returned ? static_cast<void>(returned->merge(machine)) : static_cast<void>(returned = machine);
        continue;
      }
      if (at->jumps() && !is_inside(at->target())) return std::nullopt;
      if (!at->jumps()) machine.run(*at);
      for (const bool holds : {false, true}) {
        const std::uint64_t next = successor(*at, holds);
        if (next == 0) continue;
        const auto [entry, added] = before.try_emplace(next, machine);
        if (added || entry->second.merge(machine)) due.insert(next);
      }
    }
    return returned;
  }

  std::optional<tg_way_out> way_out(const Instruction& jump, bool holds, const SymbolicMachine& recent) {
    const auto returned = at_returns(successor(jump, holds));
    const auto result = returned ? as_operand(returned->value_of(index_of(ZYDIS_REGISTER_RAX))) : std::nullopt;
    const auto slot = returned ? as_operand(returned->value_of(index_of(ZYDIS_REGISTER_RSP))) : std::nullopt;
    if (!result || !slot) return std::nullopt;
    // What a call that has failed goes on to do, such as to log that, is of no account.
    const bool is_register = result->base != TG_NO_REGISTER && result->offset == 0 && result->is_in_memory == 0;
    const bool was_tested = is_register && recent.tested() && recent.value_of(result->base) == recent.tested();
    const bool has_failed = (was_tested && jump.condition() == (holds ? if_not_zero : if_zero)) ||
                            (result->base == TG_NO_REGISTER && result->offset != 0);
    return has_failed || !returned->has_effects() ? std::optional(tg_way_out{1, *result, *slot}) : std::nullopt;
  }

  const ImageReader& read_;
  const ProbedFunction& function_;
  std::map<std::uint64_t, std::optional<Instruction>> decoded_;
  std::set<std::uint64_t> after_canary_checks_;
  std::size_t steps_ = 0;
};

}  // namespace

std::map<std::uint64_t, tg_probe_site> find_probe_points(const ImageReader& read, const ProbedFunction& function) {
  ProbeSearch search(read, function);
  const auto entry = search.find_entry();
  if (!entry) return {};
  // The probe on a call may be left out later, so nothing else may depend on it.
  const bool is_on_call = read(entry->first, 1) == std::string(1, static_cast<char>(plain_call));
  const auto ways_out = function.wants_result && !is_on_call ? search.find_ways_out() : std::nullopt;
  ProbeSearch::Sites sites = ways_out.value_or(ProbeSearch::Sites());
  tg_probe_site& first = sites[entry->first];
  first.enters = 1;
  first.depth = entry->second.depth;
  first.places = entry->second.places;
  for (auto& [address, site] : sites) {
    site.row = function.row;
    site.has_ways_out = ways_out ? 1 : 0;
  }
  return sites;
}

std::string_view breakpoint() { return "\xcc"; }

bool may_be_probed(std::uint32_t start) {
  const unsigned byte = start & 0xff;
  static const bool has_no_shadow_stacks = [] {
    const std::string flags = cpu_field("flags");
    return !flags.empty() && flags.find("user_shstk") == std::string::npos;
  }();
  if (byte == plain_call) return has_no_shadow_stacks;
  return (byte & 0xf8) == 0x50 || (byte & 0xf0) == 0x70 || byte == 0x41 || byte == 0x0f || byte == 0xe9 || byte == 0xeb;
}

}  // namespace tracegpu::arch
