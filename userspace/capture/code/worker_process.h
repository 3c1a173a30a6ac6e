// A child that answers one message at a time.
#pragma once

#include <functional>
#include <optional>
#include <string>

#include "base/child_process.h"
#include "base/handles.h"

namespace tracegpu {

struct Message {
  static constexpr std::size_t max_size = 64 << 10;

  std::string bytes;  // never empty
  Fd file;            // optional
};

// One end of the line between a worker and its parent.
class Channel {
 public:
  explicit Channel(Fd socket) : socket_(std::move(socket)) {}

  bool send(std::string_view bytes, int file = -1) const;
  // None if the other end has gone.
  std::optional<Message> receive() const;
  // Whether `receive` would not wait.
  bool ready_within(Duration limit) const;
  void hang_up() const;

 private:
  Fd socket_;
};

class WorkerProcess {
 public:
  // `serve` runs in the child, and returns when the parent hangs up. If there is no child, every send fails.
  explicit WorkerProcess(const std::function<void(const Channel&)>& serve);
  ~WorkerProcess() { channel_.hang_up(); }

  const Channel& channel() const { return channel_; }
  void abandon() { child_->abandon(); }

 private:
  Channel channel_{Fd()};
  std::optional<ChildProcess> child_;
};

}  // namespace tracegpu
