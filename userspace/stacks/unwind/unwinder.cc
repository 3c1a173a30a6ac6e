#include "stacks/unwind/unwinder.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/text.h"
#include "stacks/symbols/jit.h"
#include "stacks/symbols/modules.h"
#include "stacks/unwind/frame_step.h"
#include "stacks/unwind/python_frames.h"

namespace tracegpu {
namespace {

const CodeMap::value_type* range_at(const RawStack& raw, std::uint64_t address) {
  if (!raw.code) return nullptr;
  const auto after = raw.code->upper_bound(Address{address});
  if (after == raw.code->begin() || Address{address} >= std::prev(after)->second.end) return nullptr;
  return &*std::prev(after);
}

std::uint64_t file_offset(const CodeMap::value_type& range, std::uint64_t address) {
  return range.second.offset + (Address{address} - range.first);
}

class Walk {
 public:
  Walk(Modules& modules, const RawStack& raw) : modules_(modules), raw_(raw) {
    std::ranges::copy(raw.registers, registers_.begin());
  }

  Stack run() {
    while (visit_frame()) {
      frame_ends_.resize(stack_.frames.size(), registers_[arch::stack_pointer].value_or(0));
      if (stack_.frames.size() < Unwinder::max_frames) continue;
      stack_.cut = fmt::format("a stack is cut at {} frames", Unwinder::max_frames);
      break;
    }
    frame_ends_.resize(stack_.frames.size());
    merge_python_frames(raw_, frame_ends_, stack_);
    return std::move(stack_);
  }

 private:
  struct Place {
    const CodeMap::value_type* range = nullptr;
    Modules::Entry* entry = nullptr;
    std::optional<std::uint64_t> address;  // in the module, if it could be read
  };

  Place locate(std::uint64_t address) const {
    Place place{range_at(raw_, address)};
    if (place.range != nullptr && place.range->second.file) place.entry = &modules_.find(*place.range->second.file);
    if (place.entry != nullptr && place.entry->module)
      place.address = place.entry->module->address_of(file_offset(*place.range, address));
    return place;
  }

  bool stop(std::string why) {
    stack_.cut = std::move(why);
    return false;
  }

  // Adds the frames at the pc and moves to their caller. False at the end.
  bool visit_frame() {
    const std::uint64_t pc = registers_[arch::program_counter].value_or(0);
    // A return address may be the first byte of the next function, or of the next line.
    const std::uint64_t back = interrupted_ ? 0 : 1;
    const Place place = locate(pc - back);
    const UnwindRule rule = place.address ? place.entry->module->unwind_rule(*place.address) : nullptr;
    const bool signal_frame = rule && is_signal_frame(rule.get());
    const std::size_t first_new = stack_.frames.size();
    add_frames(place, pc, back, signal_frame);
    note_crossing(std::exchange(callee_, place), place, first_new);
    if (!rule) return guess_caller(place);

    const Step step = step_out(rule.get(), registers_, raw_);
    if (step.outcome == Step::outermost) return false;
    if (step.outcome == Step::unreadable) return stop(raw_.why_short);
    if (!signal_frame && step.registers[arch::stack_pointer] < registers_[arch::stack_pointer])
      return stop("the stack is corrupt here");
    if (step.registers == registers_) return stop("the stack is corrupt here");
    registers_ = step.registers;
    interrupted_ = signal_frame;
    return true;
  }

  void add_frames(const Place& place, std::uint64_t pc, std::uint64_t back, bool signal_frame) {
    std::vector<Frame> frames(1);
    if (signal_frame) {
      frames[0] = {.function = "<signal handler called>", .signal_frame = true};
    } else if (place.address) {
      frames = place.entry->module->describe(*place.address);
    }
    for (Frame& frame : frames) {
      frame.address = Address{pc};
      if (place.entry == nullptr) {
        frame.note = place.range != nullptr ? "generated code" : "no code is known to be mapped here";
        if (place.range != nullptr) frame.function = jit_function_at(raw_, pc - back);
      } else {
        frame.module = place.entry->name;
        frame.build_id = place.entry->build_id;
        frame.offset = Address{place.address ? *place.address + back : file_offset(*place.range, pc)};
        frame.offset_kind = place.address ? OffsetKind::address : OffsetKind::file;
        if (place.range->second.unloaded) frame.note = "unloaded";
        if (!place.entry->module) frame.note = "no names: " + place.entry->why_missing;
      }
      stack_.frames.push_back(std::move(frame));
    }
  }

  // `at` is the place in the stack of the caller's first frame.
  void note_crossing(const Place& callee, const Place& caller, std::size_t at) {
    if (!callee.address || !caller.address || callee.entry == caller.entry) return;
    Frame& inner = stack_.frames[at - 1];
    Frame& outer = stack_.frames[at];
    // The C library and the C++ one are meant to have their functions replaced, and serve every ABI.
    if (is_runtime({.module = inner.module}) || is_runtime({.module = outer.module})) return;
    // A wrapper that passes a call on to the real function has the same name on purpose.
    inner.also_defined_by_caller = inner.function != stack_.frames.back().function &&
                                   callee.entry->module->shares_function_with(*callee.address, *caller.entry->module);
    if (outer.is(Role::interpreter) || inner.is(Role::interpreter)) return;
    inner.string_abi = callee.entry->module->string_abi();
    outer.string_abi = caller.entry->module->string_abi();
  }

  bool is_return_address(std::optional<std::uint64_t> address, bool may_be_generated) const {
    const Place place = address ? locate(*address - 1) : Place{};
    if (place.range == nullptr || place.range->second.unloaded) return false;
    if (!place.address) return may_be_generated && place.entry == nullptr;
    return arch::ends_with_call(
        place.entry->module->bytes_before(file_offset(*place.range, *address), arch::longest_call));
  }

  // With no unwind table, a few guesses are safe enough to make, and each is checked against the code.
  bool guess_caller(const Place& place) {
    const std::uint64_t sp = registers_[arch::stack_pointer].value_or(0);
    // A call to an address that holds no code has run no instruction there.
    if (place.range == nullptr && interrupted_ && is_return_address(read_word(raw_, sp), false)) return return_to(sp);
    // glibc's clone leaves its system call out of the table, because the child returns from it on another stack.
    const bool after_syscall =
        place.address && interrupted_ &&
        place.entry->module->bytes_before(file_offset(*place.range, registers_[arch::program_counter].value_or(0)),
                                          arch::syscall_instruction.size()) == arch::syscall_instruction;
    if (after_syscall && is_return_address(read_word(raw_, sp), false)) return return_to(sp);
    // Code generators keep frame pointers for the profilers' sake.
    const std::uint64_t frame = registers_[arch::frame_pointer].value_or(0);
    if (place.range != nullptr && place.entry == nullptr && frame >= sp &&
        is_return_address(read_word(raw_, frame + arch::return_address_above_frame), true)) {
      stack_.frames.back().note += "; its caller was found by the frame pointer";
      registers_ = {};
      registers_[arch::frame_pointer] = read_word(raw_, frame);
      return return_to(frame + arch::return_address_above_frame);
    }
    if (place.entry == nullptr) return stop("there is no unwind table for this address");
    if (!place.entry->module)
      return stop(fmt::format("cannot unwind through {}: {}", place.entry->name, place.entry->why_missing));
    return stop(fmt::format("{} has no unwind table for this address", place.entry->name));
  }

  bool return_to(std::uint64_t slot) {
    registers_[arch::program_counter] = read_word(raw_, slot);
    registers_[arch::stack_pointer] = slot + arch::return_address_size;
    interrupted_ = false;
    return true;
  }

  Modules& modules_;
  const RawStack& raw_;
  Registers registers_;
  Place callee_;
  bool interrupted_ = true;  // the pc is the instruction itself, and not a return address
  Stack stack_;
  std::vector<std::uint64_t> frame_ends_;
};

}  // namespace

Unwinder::Unwinder(Precautions precautions) : modules_(std::make_unique<Modules>(std::move(precautions))) {}
Unwinder::~Unwinder() = default;

void Unwinder::reach(const CodeFile& file) { modules_->reach(file); }

Stack Unwinder::unwind(const RawStack& raw) {
  if (raw.is_gpu_dump) return modules_->read_dump(*raw.code->begin()->second.file);
  if (raw.registers.size() == arch::register_count) return Walk(*modules_, raw).run();
  // A running thread may not have been caught with its registers, and still have had its Python frames read.
  Stack stack{{}, raw.memory.empty() && !raw.why_short.empty() ? raw.why_short : "32-bit code cannot be unwound"};
  merge_python_frames(raw, {}, stack);
  return stack;
}

Stack innermost_frame_only(const RawStack& raw, const std::string& why) {
  if (raw.registers.size() != arch::register_count) return {{}, why};
  const std::uint64_t pc = raw.registers[arch::program_counter];
  Frame frame{.address = Address{pc}};
  if (const auto* range = range_at(raw, pc); range != nullptr && range->second.file) {
    const CodeFile& file = *range->second.file;
    frame.module = valid_utf8(base_name(file.path));
    frame.build_id = file.as_mapped ? file.build_id : file.loaded_build_id();
    frame.offset = Address{file_offset(*range, pc)};
    frame.offset_kind = OffsetKind::file;
  }
  return {{frame}, why};
}

}  // namespace tracegpu
