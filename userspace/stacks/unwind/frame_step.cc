#include "stacks/unwind/frame_step.h"

#include <dwarf.h>

#include <span>
#include <utility>

#include "base/bytes.h"

namespace tracegpu {
namespace {

using Value = std::optional<std::uint64_t>;

Value combine(unsigned operation, std::uint64_t a, std::uint64_t b) {
  switch (operation) {
    case DW_OP_plus:
      return a + b;
    case DW_OP_minus:
      return a - b;
    case DW_OP_mul:
      return a * b;
    case DW_OP_and:
      return a & b;
    case DW_OP_or:
      return a | b;
    case DW_OP_shl:
      return b < 64 ? a << b : 0;
    case DW_OP_ge:
      return a >= b ? 1 : 0;
    default:
      return std::nullopt;
  }
}

// The part of DWARF's expression language that compilers and libc use in unwind tables. libdw has an evaluator, but
// only inside dwfl_thread_getframes. That cannot resume after a frame that we have had to guess, as after a call
// through a null pointer or in generated code, and it does not say when it has itself fallen back on the frame pointer.
class Evaluator {
 public:
  Evaluator(const Registers& registers, const RawStack& stack) : registers_(registers), stack_(stack) {}

  void set_frame_address(std::uint64_t address) { frame_address_ = address; }

  Value run(std::span<const Dwarf_Op> operations) {
    values_.clear();
    for (const Dwarf_Op& operation : operations) {
      const Value value = apply(operation);
      if (!value) return std::nullopt;
      values_.push_back(*value);
    }
    return pop();
  }

  // A rule gives where a register was saved, unless it says that it gives the value.
  Value saved_value(std::span<const Dwarf_Op> operations) {
    const unsigned last = operations.back().atom;
    const Value result = run(operations);
    return !result || last == DW_OP_stack_value || last == DW_OP_regx ? result : read_word(stack_, *result);
  }

 private:
  Value pop() {
    if (values_.empty()) return std::nullopt;
    const std::uint64_t top = values_.back();
    values_.pop_back();
    return top;
  }

  Value offset_register(std::uint64_t number, std::uint64_t offset) const {
    return number < registers_.size() && registers_[number] ? Value(*registers_[number] + offset) : std::nullopt;
  }

  Value apply(const Dwarf_Op& operation) {
    const unsigned atom = operation.atom;
    if (atom >= DW_OP_lit0 && atom <= DW_OP_lit31) return atom - DW_OP_lit0;
    if (atom >= DW_OP_const1u && atom <= DW_OP_consts) return operation.number;
    if (atom >= DW_OP_breg0 && atom <= DW_OP_breg31) return offset_register(atom - DW_OP_breg0, operation.number);
    if (atom == DW_OP_bregx) return offset_register(operation.number, operation.number2);
    if (atom == DW_OP_regx) return offset_register(operation.number, 0);
    if (atom == DW_OP_call_frame_cfa) return frame_address_;
    const Value top = pop();
    if (!top || atom == DW_OP_stack_value) return top;
    if (atom == DW_OP_plus_uconst) return *top + operation.number;
    if (atom == DW_OP_deref) return read_word(stack_, *top);
    const Value below = pop();
    return below ? combine(atom, *below, *top) : std::nullopt;
  }

  const Registers& registers_;
  const RawStack& stack_;
  Value frame_address_;
  std::vector<std::uint64_t> values_;
};

}  // namespace

std::optional<std::uint64_t> read_word(const RawStack& stack, std::uint64_t address) {
  for (const MemoryCopy& copy : stack.memory) {
    if (const auto word = read_at<std::uint64_t>(copy.bytes, Address{address} - copy.start)) return word;
  }
  return std::nullopt;
}

Step step_out(Dwarf_Frame* rule, const Registers& registers, const RawStack& stack) {
  Step step;
  Evaluator evaluator(registers, stack);
  Dwarf_Op* operations = nullptr;
  std::size_t count = 0;
  const Value frame_address =
      dwarf_frame_cfa(rule, &operations, &count) == 0 ? evaluator.run({operations, count}) : std::nullopt;
  if (frame_address) evaluator.set_frame_address(*frame_address);

  for (std::size_t number = 0; number < registers.size(); number++) {
    std::array<Dwarf_Op, 3> storage{};
    if (dwarf_frame_register(rule, static_cast<int>(number), storage.data(), &operations, &count) != 0) continue;
    if (count > 0) {
      step.registers[number] = evaluator.saved_value({operations, count});
    } else if (number == arch::return_column && operations != nullptr) {
      // libdw gives no operations at all for a register that is unchanged, and none in `storage` for an undefined one.
      step.outcome = Step::outermost;
      return step;
    } else if (number == arch::return_column || arch::is_callee_saved(number)) {
      step.registers[number] = registers[number];
    }
  }
  // In the caller, a link register holds what the call left in it, which says nothing of the caller's own caller.
  if (const Value returned = std::exchange(step.registers[arch::return_column], std::nullopt))
    step.registers[arch::program_counter] = arch::code_address(*returned);
  if (!step.registers[arch::stack_pointer]) step.registers[arch::stack_pointer] = frame_address;
  if (const Value pc = step.registers[arch::program_counter]; pc && frame_address)
    step.outcome = *pc == 0 && !is_signal_frame(rule) ? Step::outermost : Step::caller;
  return step;
}

bool is_signal_frame(Dwarf_Frame* rule) {
  bool signal = false;
  dwarf_frame_info(rule, nullptr, nullptr, &signal);
  return signal;
}

}  // namespace tracegpu
