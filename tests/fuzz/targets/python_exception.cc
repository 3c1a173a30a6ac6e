// What the kernel programs copy of a chain of Python exceptions, all of which the job can forge.
// Needs: timeline capture/python/exception_decoder.cc capture/python/decoder.cc capture/secrets/
#include "capture/python/exception_decoder.h"
#include "fuzz.h"

using namespace tracegpu;

namespace {

tg_python_bytes next_place(fuzz::Input& input) {
  return {input.number(), static_cast<__u32>(input.number()), input.byte() % 6U};
}

void add_record(fuzz::Input& input, ExceptionDecoder& decoder) {
  const std::uint8_t kind = input.byte();
  if (kind % 3 == 0) {
    tg_python_value value{.integer = static_cast<__s32>(input.number()),
                          .is_integer = static_cast<__u8>(kind >> 4 & 1),
                          .is_path = static_cast<__u8>(kind >> 5 & 1),
                          .start = next_place(input),
                          .end = next_place(input)};
    input.fill(value.type);
    decoder.on(value);
  } else if (kind % 3 == 1) {
    tg_python_frame frame{.has_code = static_cast<__u8>(kind >> 4 & 1),
                          .instruction = static_cast<__s32>(input.number()),
                          .first_line = static_cast<__s32>(input.number())};
    for (tg_python_bytes* place : {&frame.name, &frame.file, &frame.table}) *place = next_place(input);
    input.fill(frame.table_bytes);
    decoder.on_entry(frame);
  } else {
    tg_exception exception{.link = input.byte(), .gap_after = input.byte()};
    input.fill(exception.type);
    decoder.on(exception);
  }
}

}  // namespace

FUZZ_TARGET(bytes) {
  fuzz::Input input(bytes);
  const tg_occasion occasion{.occasion = input.byte(), .minor = 9U + input.byte() % 6};
  const RawStack memory{.memory = {{Address{}, std::string(input.take(input.number()))}}};
  ExceptionDecoder decoder;
  while (!input.empty()) add_record(input, decoder);
  for (const PythonException& exception : decoder.complete(occasion, memory).chain) {
    fuzz::require(fuzz::is_utf8(exception.type) && fuzz::is_utf8(exception.text), "an exception's words are UTF-8");
    for (const Frame& frame : exception.traceback.frames)
      fuzz::require(fuzz::is_utf8(frame.function) && fuzz::is_utf8(frame.file), "names are UTF-8");
  }
}
