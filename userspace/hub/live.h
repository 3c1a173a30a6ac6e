// The messages that are of use only at once: heartbeats, and users' questions.
#pragma once

#include <map>
#include <mutex>

#include "base/work_queue.h"
#include "hub/hub.h"

namespace tracegpu {

// The thread that receives them never waits for PostgreSQL, so a slow database makes no node look silent.
class LiveMessages {
 public:
  explicit LiveMessages(Hub& hub);

  // Writes the heartbeats that have come, in one statement.
  Duration save_beats(Database& database);

 private:
  void receive(const std::string& node, std::string_view bytes);
  void note_beat(const std::string& node, const Json& beat);
  void queue_question(const std::string& node, Json question);

  Hub& hub_;
  std::mutex mutex_;
  std::map<std::string, Json> beats_;  // each node's latest
  Database database_;                  // the questions' thread owns it
  WorkQueue questions_;                // nodes take turns
};

}  // namespace tracegpu
