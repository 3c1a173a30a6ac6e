#include "wire/message.h"

#include <sys/socket.h>

#include <array>

#include "base/error.h"
#include "base/folder_socket.h"
#include "base/text.h"

namespace tracegpu {
namespace {

void limit_wait(const Fd& socket, int option, Duration patience) {
  const timeval limit{std::chrono::ceil<std::chrono::seconds>(patience).count(), 0};
  setsockopt(socket.get(), SOL_SOCKET, option, &limit, sizeof(limit));
}

}  // namespace

std::string encode_message(const Envelope& message) {
  return message.head.dump(-1, ' ', false, Envelope::Head::error_handler_t::replace) + "\n" + message.body;
}

Envelope decode_message(std::string_view bytes) {
  constexpr int deepest = 8;
  constexpr std::size_t longest_text = 2048, most_keys = 8192;
  const std::size_t end = bytes.substr(0, longest_head).find('\n');
  if (end == std::string_view::npos) throw Error(ExitStatus::failed, "a message has no first line, or too long a one");
  std::size_t keys = 0;
  const auto check = [&](int depth, Envelope::Head::parse_event_t event, Envelope::Head& value) {
    // An object that keeps its keys in order takes quadratic time to build.
    if (depth > deepest || (event == Envelope::Head::parse_event_t::key && ++keys > most_keys))
      throw Error(ExitStatus::failed, "a message is nested too deeply, or has too many keys");
    if (value.is_string()) value = shortened(printable(value.get_ref<const std::string&>()), longest_text);
    return true;
  };
  Envelope message{Envelope::Head::parse(bytes.substr(0, end), check, false), std::string(bytes.substr(end + 1))};
  if (!message.head.is_object()) throw Error(ExitStatus::failed, "a message does not begin with a JSON object");
  return message;
}

Envelope unless_refused(Envelope answer) {
  if (answer.head.contains("error")) throw Error(ExitStatus::failed, answer.head.value("error", ""));
  return answer;
}

void send_message(const Fd& socket, const Envelope& message, Duration patience) {
  limit_wait(socket, SO_SNDTIMEO, patience);
  const std::string bytes = encode_message(message);
  // A short write leaves a message that its reader refuses, or a recording that it finds cut.
  send(socket.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
  shutdown(socket.get(), SHUT_WR);
}

Envelope receive_message(const Fd& socket, std::size_t most_bytes, Duration patience) {
  limit_wait(socket, SO_RCVTIMEO, patience);
  const Time deadline = Clock::now() + patience;
  std::string bytes;
  std::array<char, 1 << 14> block;
  ssize_t size = 0;
  while ((size = recv(socket.get(), block.data(), block.size(), 0)) > 0) {
    if (bytes.append(block.data(), size).size() > most_bytes) throw Error(ExitStatus::failed, "a message is too long");
    if (Clock::now() > deadline) break;
  }
  // A server that refuses at once has not read the question, so its answer is followed by a reset.
  if (bytes.empty() || size > 0 || (size < 0 && errno != ECONNRESET)) throw Error(ExitStatus::failed, "no answer came");
  return decode_message(bytes);
}

std::optional<Envelope> ask_in_folder(const std::string& folder, const char* name, const Envelope& question,
                                      Duration patience) {
  const Fd server = connect_in_folder(folder, name, SOCK_STREAM);
  if (!server) return std::nullopt;
  send_message(server, question, patience);
  return receive_message(server, longest_head + most_parts * part_size, patience);
}

}  // namespace tracegpu
