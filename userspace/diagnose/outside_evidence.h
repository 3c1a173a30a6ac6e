// What the rules on files, storage and connections share.
#pragma once

#include "diagnose/rule.h"
#include "phrases/calls.h"

namespace tracegpu {

// Whether the incident reports a call that failed with one of these errors.
bool failed_with(const Case& it, std::initializer_list<int> errors);
// Whether its words say that what it read was cut short or made no sense.
bool read_bad_data(const Case& it);

// Those calls whose path means the same file to this process: on its own host, or on a filesystem that hosts share.
std::vector<PlacedCall> calls_on_files(const Case& it, const std::function<bool(const OutsideCall&)>& is_wanted);

// "Rank 1 renamed it, in save (train.py:34), 0.5 s earlier." `did` is "renamed it".
Evidence evidence_of(const Case& it, const PlacedCall& placed, std::string_view did);

// A cause that takes the place of the incident's own message. Its evidence ends with the failed call and that message.
Finding outside_finding(const Case& it, Finding finding);

// Sentences on the outside world that bear on any incident, less those that its best finding has said.
std::vector<std::string> outside_circumstances(const Case& it);

}  // namespace tracegpu
