// A recording, as zstd frames or as the lines inside them, through to both reports.
// Needs: recording diagnose render
#include <zstd.h>

#include <random>

#include "base/error.h"
#include "recording/reader.h"
#include "reports.h"

using namespace tracegpu;

FUZZ_TARGET(bytes) {
  std::string frames(bytes);
  if (read_at<std::uint32_t>(bytes, 0) != ZSTD_MAGICNUMBER) {
    frames.resize(ZSTD_compressBound(bytes.size()));
    frames.resize(ZSTD_compress(frames.data(), frames.size(), bytes.data(), bytes.size(), 1));
  }
  const Fd file = fuzz::file_holding(frames);
  try {
    fuzz::check_reports(read_recording("/proc/self/fd/" + std::to_string(file.get())).timeline);
  } catch (const Error& refusal) {
    fuzz::require(refusal.status() == ExitStatus::failed, "a refusal has status 1");
  }
}

namespace {

// The place and size of one line, or of one value that is no object or list.
std::pair<std::size_t, std::size_t> pick(const std::string& text, bool line, std::minstd_rand& random) {
  const std::size_t before = text.find(line ? "\n" : "\":", random() % text.size());
  const std::size_t start = before == std::string::npos ? text.size() : before + (line ? 1 : 2);
  return {start, std::min(text.find_first_of(line ? "\n" : ",}", start), text.size()) - start};
}

}  // namespace

extern "C" __attribute__((weak)) std::size_t LLVMFuzzerMutate(std::uint8_t* data, std::size_t size, std::size_t room);

// Nearly every change to a byte ends at the JSON parser, so most changes here are to whole lines and values.
extern "C" std::size_t LLVMFuzzerCustomMutator(std::uint8_t* data, std::size_t size, std::size_t room, unsigned seed) {
  constexpr const char* numbers[] = {"0",
                                     "-1",
                                     "1",
                                     "9",
                                     "11",
                                     "2147483647",
                                     "-2147483648",
                                     "9223372036854775807",
                                     "-9223372036854775808",
                                     "18446744073709551615"};
  constexpr const char* texts[] = {R"("")", R"("0x0")", R"("0xffffffffffffffff")", R"("\u001b[2J")", R"("é")"};
  std::minstd_rand random(seed);
  const unsigned kind = random() % 8;
  if (size == 0 || kind == 0) return LLVMFuzzerMutate(data, size, room);
  std::string text(as_bytes(data, size));
  const auto [start, length] = pick(text, kind <= 3, random);
  const auto [other_start, other_length] = pick(text, kind <= 3, random);
  const std::string other = text.substr(other_start, other_length);
  if (kind == 1) {
    text.erase(start, length + 1);
  } else if (kind <= 3) {
    text.insert(start, other + '\n');
  } else if (kind == 4) {
    text.replace(start, length, other);
  } else if (kind == 5) {
    text.insert(std::max<std::size_t>(start, 2) - 2, "_");  // an unknown field, in place of this one
  } else {
    text.replace(start, length,
                 text[start] == '"' ? texts[random() % std::size(texts)] : numbers[random() % std::size(numbers)]);
  }
  return text.copy(reinterpret_cast<char*>(data), room);
}
