#include "agent/jobs/job_examiner.h"

#include <pwd.h>

#include <algorithm>
#include <array>
#include <csignal>

#include "agent/jobs/fingerprint.h"
#include "diagnose/diagnose.h"
#include "incidents/consequences.h"
#include "stacks/unwind/unwinder.h"
#include "timeline/cuda/xid_catalog.h"
#include "timeline/wall_time.h"

namespace tracegpu {
namespace {

using namespace std::chrono_literals;

// A program that crashes in ever new ways may have 30 s of unwinding at once, and a twentieth of a core after that.
constexpr Budget unwinding_budget{30s, 20};
// When the store could not take a recording, the next try waits this long.
constexpr Duration retry_interval = 10s;
constexpr std::size_t most_remembered = 4096;
// These bound one step. Each new unwinder must read its files again, so a batch is not made smaller.
constexpr Duration counting_time = 100ms;
constexpr std::size_t most_unwound_at_once = 48;

// A fault of the GPU is every job's business. Who else it struck is not.
void hide_other_jobs(GpuXid& xid, const Timeline& timeline) {
  // Some drivers log the id of a thread.
  const auto is_named = [&](const auto& entry) {
    return entry.second.thread(leader_of(*xid.process), xid.first) != nullptr;
  };
  if (!xid.process || std::ranges::any_of(timeline.processes(), is_named)) return;
  xid.name.clear();
  // The text of a fault of the whole GPU says what the GPU needs, and nothing of the job.
  if (!is_gpu_wide(meaning_of(xid).action)) xid.text = "logged for another job";
}

std::vector<StackUnwound> unwind_innermost_frames(const std::vector<StackRef>& stacks) {
  std::vector<StackUnwound> unwound;
  unwound.reserve(stacks.size());
  for (const StackRef& stack : stacks) {
    unwound.push_back(
        {stack.id, innermost_frame_only(*stack.raw, "this program has used up its share of the agent's unwinding")});
  }
  return unwound;
}

}  // namespace

JobExaminer::JobExaminer(Header header, const AgentSettings& settings, const Store& store, Unwind unwind, Keep keep,
                         IncidentCommand* command)
    : header_(std::move(header)),
      settings_(settings),
      store_(store),
      unwind_(std::move(unwind)),
      keep_(std::move(keep)),
      command_(command) {}

Header JobExaminer::header_for(const DueJob& job) const {
  // The clocks are compared anew: the wall clock may have been set many times since the agent started.
  Header header = header_;
  header.started = job.started;
  header.wall_clock_ns = (std::chrono::system_clock::now() - (Clock::now() - job.started)).time_since_epoch().count();
  return header;
}

bool JobExaminer::is_reportable(const Incident& incident, const DueJob& job) const {
  const Process& process = *incident.process;
  const bool of_gpu_job = process.program.rank || process.cuda.used();
  // Any other signal has made an incident only because it failed a job.
  const bool failed_a_job =
      incident.signal() != SIGKILL || std::ranges::any_of(incident.consequences, [](const Consequence& each) {
        return each.process->program.rank || each.process->cuda.used() || each.process->program.placing.under_slurm;
      });
  if (incident.is<Kill>() &&
      !kill_is_incident(settings_.kills, process.oom_kill.has_value(), of_gpu_job || failed_a_job))
    return false;
  // What completes it will bring the job here again.
  return incident.is_complete() || job.last;
}

const std::string& JobExaminer::user_name(std::uint32_t uid) {
  const auto [entry, added] = user_names_.try_emplace(uid);
  passwd account{};
  passwd* found = nullptr;
  std::array<char, 4096> room;
  if (added && getpwuid_r(uid, &account, room.data(), room.size(), &found) == 0 && found != nullptr)
    entry->second = found->pw_name;
  return entry->second;
}

Occurrence JobExaminer::describe(const Timeline& timeline, const Incident& incident, std::uint32_t owner) {
  Occurrence occurrence = describe_occurrence(timeline, incident, owner);
  occurrence.user = user_name(owner);
  return occurrence;
}

bool JobExaminer::count_as_repeat(const Timeline& timeline, const Suspect& suspect, bool hurry) {
  const auto known = verdicts_.find(suspect.fingerprint);
  // The command is given a whole report, so while it keeps up, a repeat is unwound too.
  if (known == verdicts_.end() || (!hurry && command_ != nullptr && command_->has_room())) return false;
  const Verdict& verdict = known->second;
  Occurrence occurrence = describe(timeline, suspect.incident, suspect.fingerprint.first);
  const Occurrence& first = verdict.first;
  occurrence.signature = first.signature;
  const bool may_try = Clock::now() >= verdict.next_try || occurrence.job() != first.job();
  if (!hurry && may_try && store_.wants_sample(occurrence)) return false;
  if (occurrence.finding != first.finding) {
    occurrence.summary.clear();
    std::tie(occurrence.blame, occurrence.action, occurrence.blamed_host) =
        std::tie(first.blame, first.action, first.blamed_host);
  }
  occurrence.finding = first.finding;
  occurrence.confidence = first.confidence;
  keep_(occurrence, {});
  return true;
}

void JobExaminer::analyze(Examination& examination, const DueJob& job, const std::vector<Suspect>& suspects) {
  const Timeline& timeline = examination.timeline();
  const Time began = Clock::now();
  const auto budget_of = [&](const Suspect& suspect) -> Budget& {
    return unwinding_budgets_.try_emplace({job.owner, suspect.incident.process->program.path}, unwinding_budget)
        .first->second;
  };
  std::vector<Incident> afforded, others;
  std::set<Budget*> payers;
  for (const Suspect& suspect : suspects) {
    const bool affords = budget_of(suspect).left(began) > 0s;
    (affords ? afforded : others).push_back(suspect.incident);
    if (affords) payers.insert(&budget_of(suspect));
  }
  examination.unwind(afforded, unwind_);
  examination.unwind(others, unwind_innermost_frames);

  std::vector<Incident> incidents = examination.incidents();
  for (const Suspect& suspect : suspects) {
    auto incident = std::ranges::find(incidents, suspect.incident.id(), &Incident::id);
    if (incident == incidents.end()) {
      incident = std::ranges::find_if(incidents, [&](const Incident& other) {
        return other.process == suspect.incident.process && !job.reported->incidents.contains(other.id());
      });
      if (incident == incidents.end() || !is_reportable(*incident, job)) continue;
      job.reported->incidents.insert(incident->id());
    }
    diagnose(timeline, *incident);
    Occurrence occurrence = describe(timeline, *incident, job.owner);
    occurrence.command_ran = command_ != nullptr && command_->post(timeline, *incident);
    const bool wanted = store_.wants_sample(occurrence);
    const bool saved = keep_(occurrence, wanted ? examination.recording_of(*incident, incidents) : std::string());
    if (!payers.contains(&budget_of(suspect))) continue;
    verdicts_.insert_or_assign(suspect.fingerprint,
                               Verdict{occurrence, wanted && !saved ? Clock::now() + retry_interval : Time{}});
  }
  for (Budget* budget : payers) budget->spend(Clock::now() - began, began);
}

Examination JobExaminer::replay(DueJob& job) const {
  Examination examination(header_for(job), std::move(job.history));
  const Timeline& timeline = examination.timeline();
  for (Event& event : job.host_events) {
    if (auto* xid = std::get_if<GpuXid>(&event.what)) hide_other_jobs(*xid, timeline);
    examination.add_host_event(std::move(event));
  }
  // Only the stacks can say whether a look shows a hang, or a profile a slow rank.
  if (std::ranges::any_of(timeline.processes(), [](const auto& each) {
        return Hang::may_be_in(each.second) || Slow::may_be_in(each.second);
      }))
    examination.unwind({}, unwind_);
  return examination;
}

std::string JobExaminer::evidence(DueJob job, std::vector<Event> looks, WallTime since) const {
  const Time asked = looks.empty() ? Time::max() : looks.back().time;
  std::ranges::move(looks, std::back_inserter(job.host_events));
  Examination examination = replay(job);
  const auto is_wanted = [&](const Incident& incident) {
    const Hang* hang = std::get_if<Hang>(&incident.what);
    const bool is_seen_now = hang != nullptr && hang->end().look->time + 1s >= asked;
    return is_seen_now || wall_time(examination.timeline().header(), incident.time) >= since;
  };
  std::vector<Incident> incidents = examination.incidents();
  std::erase_if(incidents, std::not_fn(is_wanted));
  incidents.resize(std::min<std::size_t>(incidents.size(), 1));
  examination.unwind(incidents, unwind_);
  // The history may hold the failures of earlier runs, which a subject leaves out even if it names no process.
  incidents = examination.incidents();
  const auto first = std::ranges::find_if(incidents, is_wanted);
  return examination.whole_recording(first != incidents.end() ? Subject{first->process->key, first->time} : Subject{});
}

std::shared_ptr<JobExaminer::Progress> JobExaminer::begin(DueJob due) {
  if (verdicts_.size() > most_remembered) verdicts_.clear();
  if (user_names_.size() > most_remembered) user_names_.clear();
  std::erase_if(unwinding_budgets_, [](const auto& entry) { return entry.second.is_full(Clock::now()); });

  Examination replayed = replay(due);
  auto progress = std::make_shared<Progress>(Progress{std::move(due), std::move(replayed)});
  DueJob& job = progress->job;
  Examination& examination = progress->examination;
  const Timeline& timeline = examination.timeline();
  Reported& reported = *job.reported;
  std::erase_if(reported.incidents, [&](const IncidentId& id) { return !timeline.processes().contains(id.process); });
  std::erase_if(reported.consequences, [&](ProcessKey key) { return !timeline.processes().contains(key); });
  const std::set<ProcessKey> had_followed = reported.consequences;
  for (Incident& incident : examination.incidents()) {
    // Once reported, a consequence is not an incident even after its cause has left the window.
    const bool is_reportable_now = is_reportable(incident, job);
    for (const Consequence& consequence : incident.consequences) {
      if (is_reportable_now) reported.consequences.insert(consequence.process->key);
    }
    const bool is_its_end = incident.signal() != 0 || incident.is<Exception>() || incident.is<FailedExit>();
    const bool followed = (is_its_end && had_followed.contains(incident.process->key)) ||
                          was_reported_as_another(incident, reported.incidents);
    if (followed || !is_reportable_now || !reported.incidents.insert(incident.id()).second) continue;
    progress->waiting.push_back(std::move(incident));
  }
  return progress;
}

void JobExaminer::step(Progress& progress, bool hurry) {
  const Timeline& timeline = progress.examination.timeline();
  const Time end = Clock::now() + counting_time;
  std::vector<Suspect> batch;
  std::map<std::size_t, std::size_t> alike;
  while (!progress.waiting.empty() && batch.size() < most_unwound_at_once) {
    Incident& next = progress.waiting.front();
    diagnose(timeline, next);
    const std::size_t fingerprint = fingerprint_of(next);
    // Once its first samples have been unwound, the rest of a kind need only be counted.
    if (alike[fingerprint] >= settings_.limits.samples && progress.tried.insert(fingerprint).second) break;
    Suspect suspect{std::move(next), {progress.job.owner, fingerprint}};
    progress.waiting.pop_front();
    if (!count_as_repeat(timeline, suspect, hurry)) {
      if (hurry) {
        keep_(describe(timeline, suspect.incident, progress.job.owner), {});
      } else {
        alike[fingerprint]++;
        batch.push_back(std::move(suspect));
      }
    }
    if (Clock::now() > end) break;
  }
  if (!batch.empty()) analyze(progress.examination, progress.job, batch);
}

}  // namespace tracegpu
