// Runs x86-64 instructions on symbols, to learn where a value is at another point of a function.
#pragma once

#include <Zydis/Zydis.h>

#include <array>
#include <compare>
#include <map>
#include <optional>

#include "bpf/probe_sites.h"

namespace tracegpu::arch {

// A value in terms of the registers and the memory as they were when the machine started, like tg_operand.
struct Symbol {
  int base = TG_NO_REGISTER;
  std::int64_t offset = 0;
  bool is_in_memory = false;
  auto operator<=>(const Symbol&) const = default;  // NOLINT(modernize-use-nullptr)
};

// A general register's index in pt_regs, whichever part of it is named. TG_NO_REGISTER for any other register.
int index_of(ZydisRegister name);

// It understands what prologues and epilogues are made of. What any other instruction writes becomes unknown.
class SymbolicMachine {
 public:
  SymbolicMachine();

  void run(const ZydisDisassembledInstruction& instruction);
  // Keeps only what `other` agrees with. False if that changed nothing.
  bool merge(const SymbolicMachine& other);

  std::optional<Symbol> value_of(int index) const { return registers_.at(index).value; }
  // Whether only the lower half of that register is sure to be that of the value.
  bool is_narrow(int index) const { return registers_.at(index).is_narrow; }
  // The value that the flags now say is zero or not, if they were last set by a test of a register with itself.
  std::optional<Symbol> tested() const { return tested_; }
  // Whether it has written to memory or called a function.
  bool has_effects() const { return has_effects_; }

 private:
  struct Content {
    std::optional<Symbol> value;
    bool is_narrow = false;
    bool operator==(const Content&) const = default;
  };

  std::optional<Symbol> address_of(const ZydisDecodedOperand& operand) const;
  Content read(const ZydisDecodedOperand& operand) const;
  Content load(const std::optional<Symbol>& address) const;
  void write(const ZydisDecodedOperand& operand, Content content);
  void store(const std::optional<Symbol>& address, const Content& content);
  Content pop();
  void forget_written(const ZydisDisassembledInstruction& instruction);

  std::array<Content, TG_NO_REGISTER + 1> registers_;
  std::map<Symbol, Content> stored_;
  std::optional<Symbol> tested_;
  bool has_effects_ = false;
};

}  // namespace tracegpu::arch
