// Whether a failure, by its own words, is about another process.
#pragma once

#include "incidents/incident.h"

namespace tracegpu {

enum class Complaint {
  none,
  timeout,          // it waited in vain for its peers
  lost_peer,        // the library that connects the ranks says that one has gone
  lost_connection,  // the other end of a socket or a pipe went away, and may have been anything
  failed_process,   // a worker or a command failed
  killed_process,   // one died of a signal
};

// The types and texts of an exception's chain, or what an aborting or exiting thread said.
std::string words_of(const Incident& failure);
Complaint complaint_of(const Incident& failure);
// Whether it only noticed that another rank had gone or stopped answering.
inline bool blames_a_peer(Complaint complaint) {
  return complaint == Complaint::lost_peer || complaint == Complaint::timeout;
}
// Whether `words` hold this number, and not merely as part of a longer one.
bool names_number(std::string_view words, int number);

}  // namespace tracegpu
