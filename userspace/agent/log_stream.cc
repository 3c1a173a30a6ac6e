#include "agent/log_stream.h"

#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>

#include "base/handles.h"

namespace tracegpu {

struct LogStream::Queue {
  void write_to(int fd) {
    std::unique_lock lock(mutex);
    while (true) {
      changed.wait(lock, [&] { return closed || !lines.empty(); });
      if (lines.empty()) return;
      const std::string line = lines.front();
      lock.unlock();
      const bool written = write_all(fd, line);
      lock.lock();
      broken = !written;
      bytes -= line.size();
      lines.pop_front();
      changed.notify_all();
    }
  }

  std::mutex mutex;
  std::condition_variable changed;
  std::deque<std::string> lines;  // the first is being written
  std::size_t bytes = 0;
  bool broken = false;
  bool closed = false;
};

LogStream::LogStream(int fd) : queue_(std::make_shared<Queue>()) {
  std::thread([queue = queue_, fd] { queue->write_to(fd); }).detach();
}

LogStream::~LogStream() {
  std::unique_lock lock(queue_->mutex);
  queue_->closed = true;
  queue_->changed.notify_all();
  queue_->changed.wait_for(lock, std::chrono::seconds(2), [&] { return queue_->lines.empty(); });
}

bool LogStream::write(std::string line) {
  constexpr std::size_t most_bytes = 4 << 20;
  const std::lock_guard lock(queue_->mutex);
  if (queue_->bytes + line.size() > most_bytes) return false;
  queue_->bytes += line.size();
  queue_->lines.push_back(std::move(line));
  queue_->changed.notify_all();
  return !queue_->broken;
}

}  // namespace tracegpu
