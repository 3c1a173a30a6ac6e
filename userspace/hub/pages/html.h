// The operator's pages. They have no script, and every text from a node or a request is escaped.
#pragma once

#include "hub/tables.h"

namespace tracegpu {

std::string table_page(const Table& table, const Filters& filters, const Json& rows);
// `job` is a row of failed_jobs, with its `report`, its `notes` and its `recordings`.
std::string job_page(const Json& job);
std::string message_page(std::string_view message);

}  // namespace tracegpu
