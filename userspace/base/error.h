// The one way to report a failure: an Error whose message says what failed, on what, and what to do.
#pragma once

#include <cerrno>
#include <stdexcept>
#include <string>

namespace tracegpu {

// Documented in docs/reference/traces.md. The last three follow env and timeout, to keep clear of a launched job's
// statuses.
enum class ExitStatus {
  ok = 0,
  failed = 1,
  usage = 2,
  incident = 3,  // only with --fail-on-incident
  cannot_trace = 125,
  cannot_execute = 126,
  command_not_found = 127,
};

class Error : public std::runtime_error {
 public:
  Error(ExitStatus status, const std::string& message) : std::runtime_error(message), status_(status) {}
  ExitStatus status() const { return status_; }

 private:
  ExitStatus status_;
};

// strerror's words, in lower case, to end a message with.
std::string reason(int error_number = errno);

// "trace-gpu: MESSAGE" on stderr.
void say(std::string_view message);

}  // namespace tracegpu
