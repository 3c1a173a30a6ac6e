// The commands that trace a job or read recordings, and what the command line asked of them.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/ids.h"
#include "capture/collector.h"
#include "examine/incident_command.h"
#include "incidents/job/ranks.h"
#include "knowledge/knowledge.h"

namespace tracegpu {

inline constexpr Duration default_snapshot_time = std::chrono::seconds(3);

struct TraceOptions {
  std::vector<Pid> pids;
  std::vector<std::string> command;
  CaptureOptions capture;
  std::string output;
  std::optional<Duration> duration;
  std::optional<Duration> hang_after;
  bool snapshot = false;  // the whole trace is a few looks, spread over `duration`
  std::string job;        // whose processes a snapshot is of
  std::uint64_t window_size = 48 << 20;
  CommandOptions on_incident;
  std::string json_output;
  bool fails_on_incident = false;
  bool gpu_dumps = false;
  bool verbose = false;
  bool quiet = false;
  bool json = false;
  bool all = false;
};

// "pid 4312", "job 77".
std::string describe_target(const TraceOptions& options);

struct ReportOptions {
  std::vector<std::string> files;
  std::vector<std::string> gpu_dumps;
  bool json = false;
  bool all = false;
  std::string html;
  std::string json_output;
  bool fails_on_incident = false;
  std::vector<std::string> symbols;  // folders of debug files
  Duration clock_error = default_clock_error;
};

struct ExportOptions {
  std::vector<std::string> files;
  std::string output;
  std::vector<std::string> symbols;
  Duration clock_error = default_clock_error;
};

// Each returns the exit status, or throws an Error.
int run_trace(const TraceOptions& options);
int run_report(const ReportOptions& options);
int run_export(const ExportOptions& options);

}  // namespace tracegpu
