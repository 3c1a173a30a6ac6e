#include "capture/last_words/constants.h"

#include <sys/stat.h>
#include <unistd.h>

#include "capture/code/code_files.h"
#include "capture/last_words/decoder.h"

namespace tracegpu {
namespace {

std::string bytes_at_position(int fd) {
  std::string bytes(TG_TEXT_SIZE, '\0');
  bytes.resize(std::max<ssize_t>(read(fd, bytes.data(), bytes.size()), 0));
  return bytes;
}

}  // namespace

void add_unread_constants(AbortTexts& texts, const std::vector<Address>& pointers, const CodeMap& code,
                          FileInspector& inspector) {
  int reads_left = 4;  // each one makes the collector wait for its children
  for (const Address pointer : pointers) {
    const auto next = code.upper_bound(pointer);
    if (next == code.begin()) continue;
    // GNU ld puts the constants after the code, as far from it in memory as in the file.
    const auto& [start, range] = *std::prev(next);
    const std::uint64_t offset = range.offset + (pointer - start);
    if (!range.file || range.unloaded || offset == 0 || offset >= static_cast<std::uint64_t>(range.file->stamp.size))
      continue;
    // The job chooses the pointer, so it must not lead into a file that its user may run but not read.
    const auto held = range.file->descriptor();
    const auto status = held ? status_of(held->get()) : std::nullopt;
    if (!status || (status->stx_mode & S_IROTH) == 0) continue;
    const std::size_t known = texts.nearby.size();
    add_constant(texts, inspector.parse(bytes_at_position, held->get(), range.file->device, offset - 1).value_or(""));
    if (--reads_left == 0 || texts.nearby.size() > known) return;
  }
}

}  // namespace tracegpu
