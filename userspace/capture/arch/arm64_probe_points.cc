// On arm64 the kernel emulates branches, returns, and the instructions that take an address. So a call is seen to begin
// at the first of those, and to end at its `ret`.
#include <algorithm>
#include <array>
#include <set>
#include <vector>

#include "capture/arch/arm64_code.h"

namespace tracegpu::arch {
namespace {

constexpr unsigned frame_register = 29, link_register = 30, stack_register = 31;

// Runs a prologue on symbols. Whatever an instruction that it does not understand may write becomes unknown.
class Prologue {
 public:
  Prologue() {
    for (int i = 0; i < TG_REGISTER_ARGUMENTS; i++) registers_.at(i) = {Value::argument, i};
    registers_[link_register] = {Value::link};
    registers_[stack_register] = {Value::stack};
  }

  // False if it can no longer say where the stack pointer and the return address are.
  bool run(const Arm64Instruction& it) {
    if (it.adds_constant()) {
      const Value from = registers_.at(it.source());
      registers_.at(it.destination()) =
          from.kind == Value::stack ? Value{Value::stack, from.number + it.added()} : Value{};
    } else if (it.moves_register()) {
      Value moved = operand(it.bits(16, 5));
      moved.is_narrow = moved.is_narrow || it.bits(31, 1) == 0;
      set(it.destination(), moved);
    } else if (it.matches(0x3a000000, 0x28000000)) {
      const std::int64_t size = it.bits(26, 1) != 0 ? 4 << it.bits(30, 2) : 4 << it.bits(31, 1);
      transfer(it, {it.destination(), it.bits(10, 5)}, it.bits(22, 1) != 0, size, size * it.signed_bits(15, 7),
               it.bits(23, 2));
    } else if (it.matches(0x3b000000, 0x39000000) || it.matches(0x3b200000, 0x38000000)) {
      const bool is_vector = it.bits(26, 1) != 0, is_scaled = it.bits(24, 1) != 0;
      const std::int64_t size = is_vector && it.bits(23, 1) != 0 ? 16 : 1 << it.bits(30, 2);
      transfer(it, {it.destination()}, it.bits(22, is_vector ? 1 : 2) != 0, size,
               is_scaled ? size * it.bits(10, 12) : it.signed_bits(12, 9), is_scaled ? 0 : it.bits(10, 2));
    } else if (!forget_written(it)) {
      return false;
    }
    return registers_[stack_register].kind == Value::stack && registers_[link_register].kind == Value::link;
  }

  std::int64_t depth() const { return -registers_[stack_register].number; }
  bool has_frame() const { return registers_[frame_register].kind == Value::stack; }

  // As tg_probe_site has it. A copy of all 64 bits is preferred.
  std::optional<std::uint64_t> place_of(int position) const {
    for (const bool is_narrow : {false, true}) {
      const Value wanted{Value::argument, position, is_narrow};
      if (const auto* found = std::ranges::find(registers_, wanted); found != registers_.end())
        return found - registers_.begin();
      for (const auto& [offset, value] : stored_) {
        const std::int64_t above = offset + depth(), place = TG_FIRST_STACK_PLACE + above / 4;
        if (value == wanted && above >= 0 && above % 4 == 0 && place <= 255) return place;
      }
    }
    return std::nullopt;
  }

 private:
  struct Value {
    enum { unknown, argument, link, stack } kind = unknown;
    std::int64_t number = 0;  // the argument's position, or the distance from the stack pointer at the entry
    bool is_narrow = false;
    bool operator==(const Value&) const = default;
  };

  // Where it is no address, register 31 is zero and not the stack pointer.
  Value operand(unsigned number) const { return number == stack_register ? Value{} : registers_.at(number); }
  void set(unsigned number, const Value& value) {
    if (number != stack_register) registers_.at(number) = value;
  }

  // An odd `mode` moves the base, 1 after the access and 3 before it.
  void transfer(const Arm64Instruction& it, std::initializer_list<unsigned> numbers, bool loads, std::int64_t size,
                std::int64_t offset, unsigned mode) {
    const Value base = registers_.at(it.source());
    const bool on_stack = base.kind == Value::stack, is_general = it.bits(26, 1) == 0;
    std::int64_t at = base.number + (mode == 1 ? 0 : offset);
    for (const unsigned number : numbers) {
      if (loads && is_general) set(number, on_stack && size == 8 && stored_.contains(at) ? stored_[at] : Value{});
      if (!loads && on_stack) {
        std::erase_if(stored_, [&](const auto& old) {
          return old.first < at + size && at < old.first + (old.second.is_narrow ? 4 : 8);
        });
        Value value = operand(number);
        value.is_narrow = value.is_narrow || size == 4;
        if (is_general && size >= 4) stored_[at] = value;
      }
      at += size;
    }
    if (mode % 2 == 1) registers_.at(it.source()) = on_stack ? Value{Value::stack, base.number + offset} : Value{};
  }

  bool forget_written(const Arm64Instruction& it) {
    // Hints include paciasp and bti. Of the system instructions, only mrs is expected here.
    if (it.matches(0xfffff01f, 0xd503201f)) return true;
    if (it.matches(0x1c000000, 0x14000000) && !it.matches(0xfff00000, 0xd5300000)) return false;
    // These can write the stack pointer: a sum with an extended register, a logical operation with a constant, and SVE.
    const bool may_write_sp = it.matches(0x3fe00000, 0x0b200000) || it.matches(0x1e000000, 0x04000000) ||
                              (it.matches(0x1f800000, 0x12000000) && it.bits(29, 2) != 3);
    if (may_write_sp && it.destination() == stack_register) return false;
    // Of the vector instructions, only conversions and moves write a general register.
    const bool is_vector = it.matches(0x0e000000, 0x0e000000);
    if (!is_vector || it.matches(0x5f20fc00, 0x1e200000) || it.matches(0xbfe0ec00, 0x0e002c00))
      set(it.destination(), {});
    if (it.matches(0x0a000000, 0x08000000) && !it.matches(0x3b200c00, 0x38200800)) {
      for (const int field : {10, 16}) set(it.bits(field, 5), {});
      registers_.at(it.source()) = {};
    }
    return true;
  }

  std::array<Value, 32> registers_;
  std::map<std::int64_t, Value> stored_;
};

std::optional<std::pair<std::uint64_t, tg_probe_site>> find_entry(const ImageReader& read,
                                                                  const ProbedFunction& function) {
  constexpr std::uint64_t longest_prologue = 256;
  Prologue prologue;
  auto at = Arm64Instruction::at(read, function.address);
  for (; at && !at->is_emulated(); at = Arm64Instruction::at(read, at->address + 4)) {
    if (at->address - function.address >= longest_prologue || at->traps() || !prologue.run(*at)) return std::nullopt;
  }
  if (!at || prologue.depth() < 0) return std::nullopt;
  tg_probe_site site{
      .enters = 1, .depth = static_cast<std::uint32_t>(prologue.depth()), .has_frame = prologue.has_frame() ? 1U : 0U};
  for (int position = 0; position < TG_REGISTER_ARGUMENTS; position++) {
    const auto place = prologue.place_of(position);
    if (!place && (function.needed_arguments >> position & 1) != 0) return std::nullopt;
    site.places |= place.value_or(0) << 8 * position;
  }
  return {{at->address, site}};
}

struct ControlFlow {
  std::set<std::uint64_t> returns;
  bool leaves_unseen = false;  // by a tail call, or through a register
  bool repeats_entry = false;  // a loop would pass the first site more than once
};

ControlFlow follow_control(const ImageReader& read, const ProbedFunction& function, std::uint64_t entry) {
  constexpr std::size_t most_steps = 4096;
  ControlFlow flow;
  std::set<std::uint64_t> visited;
  for (std::vector<std::uint64_t> due{entry}; !due.empty();) {
    const std::uint64_t address = due.back();
    due.pop_back();
    // A call that does not return is the last of its function.
    if ((address != entry && address - function.address >= function.size) || !visited.insert(address).second) continue;
    const auto at = Arm64Instruction::at(read, address);
    if (!at || visited.size() > most_steps) return {.leaves_unseen = true, .repeats_entry = flow.repeats_entry};
    if (at->returns()) flow.returns.insert(address);
    if (const auto target = at->calls() ? std::nullopt : at->target()) {
      flow.repeats_entry = flow.repeats_entry || (*target >= function.address && *target <= entry);
      flow.leaves_unseen = flow.leaves_unseen || *target - function.address >= function.size;
      due.push_back(*target);
    }
    flow.leaves_unseen = flow.leaves_unseen || (at->leaves_by_register() && !at->returns());
    if (!at->jumps() && !at->leaves_by_register() && !at->traps()) due.push_back(address + 4);
  }
  return flow;
}

}  // namespace

std::map<std::uint64_t, tg_probe_site> find_probe_points(const ImageReader& read, const ProbedFunction& function) {
  constexpr std::size_t most_returns = 15;
  const auto entry = find_entry(read, function);
  const ControlFlow flow = entry ? follow_control(read, function, entry->first) : ControlFlow{};
  if (!entry || flow.repeats_entry) return {};
  std::map<std::uint64_t, tg_probe_site> sites{*entry};
  const bool has_ways_out =
      function.wants_result && !flow.leaves_unseen && !flow.returns.empty() && flow.returns.size() <= most_returns;
  for (const std::uint64_t address : has_ways_out ? flow.returns : std::set<std::uint64_t>())
    sites[address].ways_out[1] = {.exists = 1, .result = {.base = 0}, .return_slot = {.base = stack_register}};
  for (auto& [address, site] : sites) {
    site.row = function.row;
    site.has_ways_out = has_ways_out ? 1 : 0;
    site.condition = TG_ALWAYS;
  }
  return sites;
}

// brk #5
std::string_view breakpoint() { return {"\xa0\x00\x20\xd4", 4}; }

bool may_be_probed(std::uint32_t start) { return Arm64Instruction{.word = start}.is_emulated(); }

}  // namespace tracegpu::arch
