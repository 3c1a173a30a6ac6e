// Turns a driver call's parameters, written one letter each, into where each recorder finds them.
//
//   .  _   not recorded: 4 bytes or fewer, and 8 bytes
//   s  o   a stream; the handle that the call acts on
//   a  f   the address that it acts on; the address or handle that it takes from
//   n  d   a size; a device
//   t  x   a type of shareable handle; such a handle
//   c  p   a pointer to a CUlaunchConfig, for its stream; to a CUmemAllocationProp, for its device
//   k  h   a kernel's name; an IPC handle, passed by value
//
// A capital is a pointer through which the same thing comes back.
#pragma once

#include "probes/cuda_records.h"

namespace tracegpu::probes {

struct CudaExport {
  const char* symbol;
  const char* signature;
  unsigned callback_id;
  tg_cuda_recipe recipe;
};

struct Parameter {
  char letter;
  unsigned size;
  tg_cuda_reading reading;
  tg_cuda_slot slot;
};

inline constexpr Parameter parameters[] = {
    {'.', 4, TG_READ_NONE, TG_SLOTS},
    {'_', 8, TG_READ_NONE, TG_SLOTS},
    {'s', 8, TG_READ_WORD, TG_SLOT_STREAM},
    {'S', 8, TG_READ_OUT_WORD, TG_SLOT_STREAM},
    {'o', 8, TG_READ_WORD, TG_SLOT_OBJECT},
    {'O', 8, TG_READ_OUT_WORD, TG_SLOT_OBJECT},
    {'a', 8, TG_READ_WORD, TG_SLOT_ADDRESS},
    {'A', 8, TG_READ_OUT_WORD, TG_SLOT_ADDRESS},
    {'f', 8, TG_READ_WORD, TG_SLOT_SOURCE},
    {'n', 8, TG_READ_WORD, TG_SLOT_SIZE},
    {'N', 8, TG_READ_OUT_WORD, TG_SLOT_SIZE},
    {'d', 4, TG_READ_INT, TG_SLOT_NUMBER},
    {'t', 4, TG_READ_INT, TG_SLOT_SOURCE},
    {'x', 8, TG_READ_WORD, TG_SLOT_NUMBER},
    {'X', 8, TG_READ_OUT_INT, TG_SLOT_NUMBER},
    {'c', 8, TG_READ_LAUNCH_CONFIG, TG_SLOT_STREAM},
    {'p', 8, TG_READ_ALLOCATION_PROPERTIES, TG_SLOT_NUMBER},
    {'k', 8, TG_READ_NAME, TG_SLOTS},
    {'h', TG_IPC_HANDLE_SIZE, TG_READ_IPC_HANDLE, TG_SLOT_SOURCE},
    {'H', 8, TG_READ_OUT_IPC_HANDLE, TG_SLOT_SOURCE},
};

// An unknown letter runs off the end, and so does not compile.
constexpr Parameter parameter_of(char letter) {
  const Parameter* parameter = parameters;
  while (parameter->letter != letter) parameter++;
  return *parameter;
}

// Positions follow the calling convention: the integer registers, and then the words of the stack.
constexpr CudaExport cold(const char* symbol, unsigned callback_id, tg_cuda_verb verb, tg_cuda_kind kind,
                          const char* signature) {
  constexpr unsigned register_count = TG_REGISTER_ARGUMENTS;
  CudaExport row{symbol, signature, callback_id, {static_cast<__u8>(verb), static_cast<__u8>(kind), 0, 0, {}, 0}};
  for (const char* letter = symbol; *letter != '\0' && *letter != '_'; letter++)
    row.recipe.name_hash = TG_CUDA_HASH_STEP(row.recipe.name_hash, *letter);
  unsigned kept = 0, next_register = 0, next_word = register_count, offset = 0;
  for (const char* letter = signature; *letter != '\0'; letter++) {
    const Parameter parameter = parameter_of(*letter);
    if (parameter.size == 8) offset = (offset + 7) / 8 * 8;
    const bool in_register = (parameter.size <= 8 || TG_STRUCTS_BY_REFERENCE != 0) && next_register < register_count;
    const unsigned position = in_register ? next_register++ : next_word;
    if (!in_register) next_word += (parameter.size + 7) / 8;
    if (parameter.reading != TG_READ_NONE) {
      row.recipe.arguments[kept++] = {static_cast<__u8>(parameter.reading), static_cast<__u8>(parameter.slot),
                                      static_cast<__u8>(position), static_cast<__u8>(offset)};
    }
    if (parameter.slot == TG_SLOT_STREAM) row.recipe.has_stream = 1;
    offset += parameter.size;
  }
  return row;
}

constexpr CudaExport hot(const char* symbol, unsigned callback_id, tg_cuda_verb verb, tg_cuda_kind kind,
                         const char* signature) {
  CudaExport row = cold(symbol, callback_id, verb, kind, signature);
  row.recipe.hot = 1;
  return row;
}

}  // namespace tracegpu::probes
