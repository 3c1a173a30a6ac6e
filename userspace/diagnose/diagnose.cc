#include "diagnose/diagnose.h"

#include "diagnose/abort_evidence.h"
#include "diagnose/circumstances.h"
#include "diagnose/exception_evidence.h"
#include "diagnose/outside_evidence.h"
#include "diagnose/rule_list.h"
#include "diagnose/signature.h"
#include "phrases/threads.h"

namespace tracegpu {
namespace {

template <auto Rule, Blame UsualBlame, IncidentKind... Kinds>
Verdict ask_if_it_applies(const Case& it) {
  Verdict verdict = (it.incident.is<Kinds>() || ...) ? Rule(it) : std::nullopt;
  if (verdict && !verdict->symptom && verdict->blame == Blame::unknown) verdict->blame = UsualBlame;
  return verdict;
}

// A wrong `host` drains a good machine, and a wrong `retry` burns a night, so a guess gives neither.
void pass_judgement(const Timeline& timeline, Incident& incident) {
  static const Finding none;
  const bool is_sure = !incident.findings.empty() && incident.findings[0].confidence != Confidence::possible;
  const Finding& best = is_sure ? incident.findings[0] : none;
  incident.blame = best.blame;
  incident.action = best.blame != Blame::unknown ? best.action.value_or(usual_action(best.blame)) : Action::unknown;
  incident.blamed_host =
      best.host.empty() && incident.action == Action::retry_elsewhere ? timeline.header().host : best.host;
  incident.blamed_gpu = best.blame == Blame::host ? best.gpu : "";
  // A fault in the job's own code here needs no other host to explain it, and a host that has gone cannot speak for
  // itself.
  const bool is_own_fault = !incident.root && incident.action == Action::fix && !best.symptom;
  if (is_own_fault || (incident.awaits_culprit && !incident.blamed_host.empty())) incident.root = true;
}

// A cause leads a symptom, and a guess leads nothing, unless its rule says that it tells more than a symptom does.
int rank_of(const Finding& finding) {
  if (finding.symptom) return finding.confidence == Confidence::possible ? 4 : 2;
  if (finding.confidence != Confidence::possible) return 0;
  return finding.outranks_symptoms ? 1 : 3;
}

// The best finding is all that a log line or a page's card shows, so it must name the user's own code.
void say_where(const Case& it, Finding& best) {
  const auto is_told = [&](const Frame* frame) {
    if (frame == nullptr) return true;
    const std::string place = describe(*frame);
    return std::ranges::any_of(best.evidence,
                               [&](const Evidence& each) { return each.text.find(place) != std::string::npos; });
  };
  const Frame* site = it.frames.empty() ? nullptr : call_site(*it.threads[0].stack);
  const Frame* line =
      users_line(it.threads.empty() || it.frames.empty() ? std::span<const Frame>() : it.threads[0].stack->frames);
  // The innermost frames of an abort are those of giving up, and the rules on last words say who did.
  if (it.aborted()) site = line;
  // Every main thread starts in _start, so that says nothing.
  if (site == nullptr || site->function == "_start" || (is_told(site) && is_told(line))) return;
  best.evidence.emplace_back(fmt::format("It failed in {}{}.", describe(*site),
                                         line != nullptr && line != site ? ", under " + describe(*line) : ""));
}

std::vector<Finding> findings_for(const Case& it) {
#define TRACE_GPU_ADDRESS(name, blame, ...) &ask_if_it_applies<rules::name, Blame::blame, __VA_ARGS__>,
  constexpr Verdict (*all_rules[])(const Case&) = {TRACE_GPU_RULES(TRACE_GPU_ADDRESS)};
  std::vector<Finding> findings;
  for (const auto rule : all_rules) {
    Verdict verdict = rule(it);
    // An innocent member must not be named beside the cause that explains it.
    const auto explains = [&](const Finding& cause) {
      return cause.confidence != Confidence::possible && std::ranges::count(cause.explains, verdict->id) > 0;
    };
    if (verdict && std::ranges::none_of(findings, explains)) findings.push_back(std::move(*verdict));
  }
  std::ranges::stable_sort(findings, {}, rank_of);
  if (!findings.empty()) add_last_words(it, findings.front());
  return findings;
}

}  // namespace

void diagnose(const Timeline& timeline, Incident& incident) {
  const Case it(timeline, incident);
  incident.findings = findings_for(it);
  if (!incident.findings.empty() && incident.is<Crash>() && !it.ended_from_outside() &&
      (it.gpu_stack == nullptr || !it.gpu_stack->gpu))
    say_where(it, incident.findings[0]);
  incident.circumstances = circumstances_of(it);
  std::ranges::move(outside_circumstances(it), std::back_inserter(incident.circumstances));
  if (it.gpu_stack != nullptr && !it.gpu_stack->gpu) {
    incident.circumstances.push_back(fmt::format("The GPU core dump {} names no kernel, because {}.",
                                                 it.process.cuda.dump->path, it.gpu_stack->cut));
  }
  // What ran the failing code, or went wrong just before, may be the reason, and a log shows only the best finding.
  Finding* best = incident.findings.empty() ? nullptr : incident.findings.data();
  if (best != nullptr && (best->symptom || best->confidence != Confidence::observed || !incident.is<Crash>()))
    std::ranges::copy(incident.circumstances, std::back_inserter(best->evidence));
  if (it.origin) incident.circumstances.insert(incident.circumstances.begin(), describe(*it.origin));
  for (std::string& sentence : earlier_troubles(it)) {
    if (best != nullptr && (incident.is<Exception>() || incident.is<FailedExit>())) {
      best->evidence.emplace_back(std::move(sentence));
    } else {
      incident.circumstances.push_back(std::move(sentence));
    }
  }
  if (const Process* survivor = incident.survivor) {
    const std::string sentence =
        fmt::format("The job survived this: {} went on, and exited with status 0.", process_name(*survivor));
    if (incident.findings.empty()) incident.circumstances.push_back(sentence);
    if (!incident.findings.empty()) incident.findings[0].evidence.emplace_back(sentence);
  }
  incident.signature = signature_of(it);
  pass_judgement(timeline, incident);
}

std::vector<Incident> incidents_in(const Timeline& timeline) {
  std::vector<Analysis> alone{{&timeline, find_incidents(timeline)}};
  join_hosts(alone, default_clock_error);
  return std::move(alone[0].incidents);
}

std::vector<Incident> diagnose(const Timeline& timeline) {
  std::vector<Incident> incidents = incidents_in(timeline);
  for (Incident& incident : incidents) diagnose(timeline, incident);
  return incidents;
}

void diagnose(std::vector<Analysis>& analyses, Duration clock_error) {
  join_hosts(analyses, clock_error);
  for (Analysis& analysis : analyses) {
    for (Incident& incident : analysis.incidents) diagnose(*analysis.timeline, incident);
  }
}

}  // namespace tracegpu
