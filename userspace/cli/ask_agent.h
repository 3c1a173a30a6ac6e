// trace-gpu snapshot, for a user with no privileges: the agent looks, and this process makes the report.
#pragma once

#include "examine/commands.h"

namespace tracegpu {

// Reports on the recording that `take` gives, and saves it as the options say.
int report_snapshot(const TraceOptions& options, const std::function<std::string()>& take);

int run_snapshot_through_agent(const TraceOptions& options, const std::string& store);

}  // namespace tracegpu
