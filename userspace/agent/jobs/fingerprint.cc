#include "agent/jobs/fingerprint.h"

#include <fmt/core.h>

#include "base/bytes.h"
#include "incidents/last_words.h"
#include "timeline/raw_stack.h"

namespace tracegpu {
namespace {

constexpr std::size_t most_stack_bytes = 256 << 10;

void add_if_code(std::string& facts, const CodeMap& code, Address address) {
  if (code.empty() || address < code.begin()->first || address >= code.rbegin()->second.end) return;
  const auto& [start, range] = *std::prev(code.upper_bound(address));
  if (address >= range.end || !range.file) return;
  facts += fmt::format("{} {} {:x}\n", range.file->path, range.file->build_id, range.offset + (address - start));
}

void add_stack(std::string& facts, const Snapshot& snapshot) {
  const RawStack* raw = snapshot.stack.raw.get();
  if (raw == nullptr || !raw->code) return;
  add_if_code(facts, *raw->code, snapshot.pc);
  for (const MemoryCopy& copy : raw->memory) {
    for (std::size_t at = 0; const auto word = read_at<Address>(copy.bytes, at); at += sizeof(Address)) {
      if (copy.start + at - snapshot.sp < most_stack_bytes) add_if_code(facts, *raw->code, *word);
    }
  }
  if (!raw->python) return;
  for (const RawPythonFrame& frame : raw->python->frames)
    facts += fmt::format("{} {} {}\n", frame.file.bytes, frame.name.bytes, frame.instruction);
}

}  // namespace

std::size_t fingerprint_of(const Incident& incident) {
  std::string facts =
      fmt::format("{} {} {}\n", incident.signature, incident.process->program.path, incident.code().value_or(0));
  for (const Finding& finding : incident.findings)
    facts += fmt::format("{} {}\n", finding.id, confidence_name(finding.confidence));
  for (const Snapshot* snapshot : incident.telling_snapshots()) add_stack(facts, *snapshot);
  // Which kernel faulted cannot be guessed from the host's stacks, so every dump is read.
  if (const auto& dump = incident.process->cuda.dump) facts += std::to_string(number(dump->stack.id));
  // The signature covers the frames of an exception or of Python's exit call, which need no unwinding.
  // Without frames it is not yet known which of these are the last words, so all that could be are counted.
  if (const AbortTexts* texts = abort_texts_of(incident)) {
    facts += texts->exception_type;
    for (const std::string* text : {&texts->libc_message, &texts->exception_text, &texts->printed})
      facts += stable_words(*text) + "\n";
    for (const std::string& text : texts->nearby) {
      if (&text == texts->nearby.data() || sounds_like_a_failure(text)) facts += stable_words(text) + "\n";
    }
  }
  return std::hash<std::string>()(facts);
}

}  // namespace tracegpu
