#include "capture/placing.h"

#include <algorithm>

#include "base/text.h"

namespace tracegpu {
namespace {

using Environment = std::vector<std::string_view>;

using Names = std::vector<std::string>;

std::string_view first_set(const Environment& environment, const Names& names) {
  for (const std::string& name : names) {
    if (const std::string_view value = variable(environment, {name + "="}); !value.empty()) return value;
  }
  return {};
}

std::optional<int> count_in(const Environment& environment, const Names& names) {
  constexpr int largest = 1 << 24;
  const auto number = parse_integer<int>(first_set(environment, names));
  return number >= 0 && number <= largest ? number : std::nullopt;
}

bool is_launcher(const Program& program) {
  // The name follows at most the interpreter and a few options, such as "-u -m".
  for (std::size_t i = 0; i < program.arguments.size() && i < 4; i++) {
    const std::string& word = program.arguments[i];
    if (is_known_as(Role::launcher, base_name(word))) return true;
    if (i > 0 && !word.starts_with('-')) break;
  }
  return false;
}

// The shell of `srun --pty` is a person's, and no job.
bool is_started_by_slurm(const Environment& environment) {
  return !variable(environment, {"SLURM_PROCID="}).empty() && variable(environment, {"SLURM_PTY_PORT="}).empty();
}

// Slurm gives a batch script, and so all that it runs, SLURM_PROCID=0. Only srun adds a step.
bool is_outside_any_step(const Environment& environment) {
  return variable(environment, {"SLURM_PROCID="}) == "0" &&
         variable(environment, {"SLURM_STEP_ID=", "SLURM_STEPID="}).empty();
}

// Null if nothing has given it a rank.
const RankVariables* variables_in(const Environment& environment) {
  static const RankVariables slurm{.source = "slurm", .rank = {"SLURM_PROCID"}, .world_size = {"SLURM_STEP_NUM_TASKS"}};
  static const RankVariables lightning{
      .source = std::string(lightning_source), .world_size = {"WORLD_SIZE"}, .address = {"MASTER_ADDR"}};
  for (const RankVariables& row : knowledge().ranks) {
    if (!first_set(environment, row.rank).empty() && (row.needs.empty() || !first_set(environment, row.needs).empty()))
      return &row;
  }
  if (is_started_by_slurm(environment) && !is_outside_any_step(environment)) return &slurm;
  return count_in(environment, {"LOCAL_RANK"}) && count_in(environment, {"NODE_RANK"}) ? &lightning : nullptr;
}

}  // namespace

std::string_view variable(const Environment& environment, std::initializer_list<std::string_view> names) {
  for (const std::string_view name : names) {
    for (const std::string_view entry : environment) {
      if (!entry.starts_with(name)) continue;
      const std::string_view value = entry.substr(name.size());
      // torchrun's run id is "none" unless one was given.
      if (!value.empty() && value != "none") return value;
    }
  }
  return {};
}

void read_placing(Program& program, const Environment& environment) {
  Placing& placing = program.placing;
  placing.under_slurm = is_started_by_slurm(environment);
  if (const RankVariables* given = is_launcher(program) ? nullptr : variables_in(environment)) {
    program.rank = count_in(environment, given->rank);
    placing.source = given->source;
    placing.world_size = count_in(environment, given->world_size);
    placing.port = count_in(environment, given->port);
    placing.address = valid_utf8(first_set(environment, given->address).substr(0, 255));
  }
  if (placing.source == lightning_source) {
    placing.local_rank = count_in(environment, {"LOCAL_RANK"});
    placing.node_rank = count_in(environment, {"NODE_RANK"});
  }
  std::string_view id;
  for (const RankVariables& row : knowledge().ranks) id = id.empty() ? first_set(environment, row.job_id) : id;
  program.job_id = valid_utf8((id.empty() ? variable(environment, {"SLURM_JOB_ID="}) : id).substr(0, 128));
  program.slurm_job = valid_utf8(variable(environment, {"SLURM_JOB_ID="}).substr(0, 32));
}

}  // namespace tracegpu
