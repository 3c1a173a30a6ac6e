#include "capture/last_words/decoder.h"

#include <algorithm>
#include <cctype>
#include <cstring>

#include "base/bytes.h"
#include "base/text.h"
#include "capture/last_words/type_name.h"
#include "capture/secrets/mask.h"

namespace tracegpu {
namespace {

constexpr std::size_t most_nearby = 6;
constexpr std::size_t longest_nearby = 400;

bool is_text_byte(char byte) { return (byte >= ' ' && byte <= '~') || byte == '\n' || byte == '\t'; }

std::string_view leading_text(std::string_view bytes) {
  return {bytes.begin(), std::ranges::find_if_not(bytes, is_text_byte)};
}

// A message may be in any language, and may be coloured. Other control characters mark bytes that are no text.
bool is_whole_text(std::string_view bytes) {
  const auto allowed = [](char byte) { return is_text_byte(byte) || byte < 0 || byte == '\033' || byte == '\r'; };
  // The bound on its size may have cut its last character.
  const std::size_t slack = bytes.size() >= TG_TEXT_SIZE - 1 ? 12 : 0;
  return !bytes.empty() && std::ranges::all_of(bytes, allowed) && valid_utf8(bytes).size() <= bytes.size() + slack;
}

// Messages have several words. Paths, symbols, numbers in hex and bytes that only happen to be printable do not.
bool is_sentence(std::string_view text) {
  const auto is_word = [](std::string_view word) {
    const auto is_letter = [](char c) { return std::isalpha(static_cast<unsigned char>(c)) != 0; };
    return word.find_first_of("0123456789") == std::string_view::npos && std::ranges::count_if(word, is_letter) >= 2;
  };
  return text.size() >= 12 && std::ranges::count_if(split(text, ' '), is_word) >= 2;
}

std::string kept(std::string_view text, std::size_t most = TG_TEXT_SIZE - 1) {
  const bool was_cut = text.size() == TG_TEXT_SIZE - 1;
  if (was_cut) text = without_cut_word(text);
  text.remove_prefix(std::min(text.find_first_not_of(" \t\r\n"), text.size()));
  std::string masked = with_secrets_masked(text.substr(0, text.find_last_not_of(" \t\r\n") + 1));
  if (masked.size() > most || was_cut) masked = masked.substr(0, most - 3) + "...";
  return valid_utf8(masked);
}

// The stack around the stack pointer. Pages that were not mapped in read as zeros.
class StackWindow {
 public:
  StackWindow(const tg_last_words& record, const std::vector<MemoryCopy>& pages)
      : start_(record.start), bytes_(std::min<std::uint64_t>(record.end - record.start, 64 << 10), '\0') {
    for (const MemoryCopy& page : pages) {
      const std::uint64_t from = std::max(number(page.start), start_);
      const std::uint64_t to = std::min(number(page.start) + page.bytes.size(), end());
      if (from < to) bytes_.replace(from - start_, to - from, page.bytes, from - number(page.start), to - from);
    }
  }

  std::uint64_t start() const { return start_; }
  std::uint64_t end() const { return start_ + bytes_.size(); }
  bool holds(std::uint64_t address) const { return address - start_ < bytes_.size(); }
  std::string_view from(std::uint64_t address) const {
    return holds(address) ? std::string_view(bytes_).substr(address - start_) : std::string_view();
  }
  std::uint64_t word(std::uint64_t address) const { return read_at<std::uint64_t>(from(address), 0).value_or(0); }

 private:
  std::uint64_t start_;
  std::string bytes_;
};

// glibc formats for an unbuffered stream, such as stderr, in a buffer on the stack. The three pointers that describe
// the buffer (its start, the end of its text, and its end) lie beside it, and both stay until deeper calls overwrite
// them. The buffer has 8 KiB up to glibc 2.36. Later it has 128 bytes, and holds only the end of a longer message.
std::string_view last_printed(const StackWindow& stack, std::uint64_t sp) {
  for (std::uint64_t at = sp; at >= stack.start() + 8; at -= 8) {
    const std::uint64_t start = stack.word(at), size = stack.word(at + 8) - start, room = stack.word(at + 16) - start;
    const bool is_buffer = (room == 8192 || room == 128) && size <= room && start > at && start - at < 1024;
    // vsnprintf describes the caller's buffer in the same way, but a FILE for a string also has it as its read area.
    if (!is_buffer || stack.word(at - 8) == start) continue;
    const std::string_view text = stack.from(start).substr(0, size);
    if (is_whole_text(text) && is_sentence(text)) return text;
  }
  return {};
}

// The standard exceptions and c10::Error start with their message. Others put a file's name first.
std::string_view exception_text(const std::vector<tg_text>& texts) {
  std::string_view first;
  for (const tg_text& text : texts) {
    const std::string_view field = text_in(text.bytes);
    if (text.role != TG_EXCEPTION_FIELD || field.size() < 3 || !is_whole_text(field)) continue;
    if (field.find(' ') != std::string_view::npos) return field;
    if (first.empty()) first = field;
  }
  return first;
}

struct Candidate {
  std::int64_t offset = 0;  // of the text or its pointer, from the stack pointer
  std::string_view text;
  bool has_length = false;
};

void add_pointed_texts(const std::vector<tg_text>& texts, const StackWindow& stack, std::uint64_t sp,
                       std::vector<Candidate>& out) {
  for (const tg_text& text : texts) {
    if (text.role != TG_POINTED_TEXT || stack.holds(text.address)) continue;
    std::string_view found = leading_text(text_in(text.bytes));
    // Rust's strings and C++'s views end with no zero, and have their length after the pointer.
    const std::uint64_t length = text.slot != sp ? stack.word(text.slot + 8) : 0;
    const bool has_length = length >= 12 && length <= found.size();
    if (has_length) {
      found = found.substr(0, length);
    } else if (found.size() != text_in(text.bytes).size()) {
      continue;
    }
    out.push_back({static_cast<std::int64_t>(text.slot - sp), found, has_length});
  }
}

void add_inline_texts(const StackWindow& stack, std::uint64_t sp, std::vector<Candidate>& out) {
  for (std::uint64_t at = stack.start(); at < stack.end(); at++) {
    const std::string_view text = leading_text(stack.from(at));
    // Vector registers that were saved on the stack hold scraps of whatever was last copied.
    const bool is_scrap = at % 16 == 0 && text.size() % 16 == 0 && text.size() <= 64 && at < sp;
    if (!text.empty() && !is_scrap) out.push_back({static_cast<std::int64_t>(at - sp), text});
    at += text.size();
  }
}

std::vector<std::string> nearby_sentences(std::vector<Candidate> candidates, const AbortTexts& known) {
  std::erase_if(candidates, [](const Candidate& candidate) { return !is_sentence(candidate.text); });
  // A second pointer to a string with a length, but without that length, runs on into the next string.
  for (const Candidate& exact : candidates) {
    for (Candidate& other : candidates) {
      if (exact.has_length && !other.has_length && other.text.starts_with(exact.text) &&
          !other.text.substr(exact.text.size()).starts_with(' '))
        other.text = exact.text;
    }
  }
  std::ranges::stable_sort(candidates, {}, [](const Candidate& candidate) { return std::abs(candidate.offset); });
  std::vector<std::string> sentences;
  for (const Candidate& candidate : candidates) {
    std::string text = kept(candidate.text, longest_nearby);
    const auto contains_it = [&](const std::string& other) { return other.find(text) != std::string::npos; };
    if (contains_it(known.printed) || std::ranges::any_of(sentences, contains_it)) continue;
    const auto part = std::ranges::find_if(sentences, [&](const std::string& s) { return text.find(s) != text.npos; });
    if (part != sentences.end()) {
      *part = std::move(text);
    } else if (sentences.size() < most_nearby) {
      sentences.push_back(std::move(text));
    }
  }
  return sentences;
}

}  // namespace

void LastWordsDecoder::on(const tg_text& record) {
  texts_[{time_from_ns(record.header.time), record.header.tid}].push_back(record);
}

AbortTexts LastWordsDecoder::complete(const tg_last_words& record, const std::vector<MemoryCopy>& pages,
                                      std::vector<Address>& unread) {
  AbortTexts found{.time = time_from_ns(record.header.time),
                   .tid = Tid(record.header.tid),
                   .signal = static_cast<int>(record.signal)};
  const std::vector<tg_text> texts = std::move(texts_[{found.time, record.header.tid}]);
  texts_.erase({found.time, record.header.tid});
  for (const tg_text& text : texts) {
    if (text.role == TG_ABORT_MESSAGE) found.libc_message = kept(text_in(text.bytes));
    if (text.role == TG_EXCEPTION_TYPE) found.exception_type = kept(type_name(text_in(text.bytes)), longest_nearby);
  }
  found.exception_text = kept(exception_text(texts));

  const StackWindow stack(record, pages);
  found.printed = kept(last_printed(stack, record.sp));
  // Loose text could be anything that the job was working on, so it is kept only when glibc has not said it all.
  if (!found.libc_message.empty() || record.signal == 0) return found;
  std::vector<Candidate> candidates;
  add_pointed_texts(texts, stack, record.sp, candidates);
  add_inline_texts(stack, record.sp, candidates);
  found.nearby = nearby_sentences(std::move(candidates), found);
  if (!found.exception_type.empty()) return found;
  std::vector<const tg_text*> pointers;
  for (const tg_text& text : texts) {
    if (text.role == TG_UNREAD_TEXT) pointers.push_back(&text);
  }
  std::ranges::stable_sort(
      pointers, {}, [&](const tg_text* text) { return std::abs(static_cast<std::int64_t>(text->slot - record.sp)); });
  for (const tg_text* text : pointers) {
    if (std::ranges::count(unread, Address{text->address}) == 0) unread.push_back(Address{text->address});
  }
  return found;
}

void add_constant(AbortTexts& texts, std::string_view bytes) {
  const std::size_t end = bytes.find('\0', 1);
  if (!bytes.starts_with('\0') || end == std::string_view::npos) return;
  // Only a whole line is likely to have been printed.
  const std::string_view text = bytes.substr(1, end - 1);
  if (text.ends_with('\n') && is_whole_text(text) && is_sentence(text))
    texts.nearby.insert(texts.nearby.begin(), kept(text, longest_nearby));
}

void LastWordsDecoder::forget_before(Time time) { texts_.erase(texts_.begin(), texts_.lower_bound({time, 0})); }

}  // namespace tracegpu
