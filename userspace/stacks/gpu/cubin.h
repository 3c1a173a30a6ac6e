// The GPU code of one module, as the driver has relocated it: its functions, and its lines if it has any.
#pragma once

#include <elfutils/libdw.h>

#include "base/handles.h"
#include "timeline/stack.h"

namespace tracegpu {

class Cubin {
 public:
  explicit Cubin(std::string_view image);
  Cubin(const Cubin&) = delete;
  Cubin& operator=(const Cubin&) = delete;

  // The mangled names of the functions that hold this address. A kernel's range takes in the functions that were
  // compiled into it, so there can be two.
  struct Symbols {
    std::string outermost;
    std::string innermost;
  };
  std::optional<Symbols> symbols_at(std::uint64_t address) const;
  // One frame for the function, after one for each call that was inlined into it there.
  std::vector<Frame> frames_at(std::uint64_t address) const;

 private:
  std::string image_;
  Owned<Elf, elf_end> elf_;
};

}  // namespace tracegpu
