// The agent's stdout.
#pragma once

#include <memory>
#include <string>

namespace tracegpu {

// A log shipper that stops reading must not stop the saving of incidents, so lines wait in a buffer of 4 MiB for a
// thread that does nothing but write them.
class LogStream {
 public:
  explicit LogStream(int fd);
  // Gives the reader two seconds to take the rest.
  ~LogStream();
  LogStream(const LogStream&) = delete;
  LogStream& operator=(const LogStream&) = delete;

  // False if it was dropped.
  bool write(std::string line);

 private:
  struct Queue;
  std::shared_ptr<Queue> queue_;  // the thread may outlive us
};

}  // namespace tracegpu
