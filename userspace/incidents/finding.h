// What a rule concludes about an incident.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "timeline/process.h"

namespace tracegpu {

// The event that a piece of evidence tells of.
struct Citation {
  Pid pid{};
  Tid tid{};  // 0 if it was no thread's doing
  Time time;
  StackRef stack;
  bool in_cuda_call = false;  // the event is a call of the CUDA driver
};

inline Citation citation_of(const Unmapping& gone) { return {gone.pid, gone.tid, gone.time, gone.stack}; }
inline Citation citation_of(const CudaAct& act) { return {act.pid, act.tid, act.time, act.stack, true}; }
inline Citation citation_of(const Process& caller, const CudaCall& call) {
  return {caller.pid(), call.tid, call.began, call.stack, true};
}

struct Evidence {
  // A sentence alone is evidence about the incident itself.
  Evidence(std::string sentence) : text(std::move(sentence)) {}
  Evidence(const char* sentence) : text(sentence) {}
  Evidence(Citation event, std::string sentence) : text(std::move(sentence)), citation(std::move(event)) {}

  std::string text;
  std::optional<Citation> citation;
};

struct Finding {
  std::string id;
  Confidence confidence = Confidence::observed;
  std::string summary;
  std::vector<Evidence> evidence;
  std::string advice;
  std::vector<std::string> explains;  // the ids of later findings that this one makes misleading
  bool symptom = false;               // it says only what happened, and not why
  bool outranks_symptoms = false;     // even when it is only `possible`, it says more than they do
  Blame blame = Blame::unknown;
  std::optional<Action> action;  // if it is not the usual one for that blame
  std::string host;  // the machine at fault. For `retry-elsewhere`, it is the incident's own unless this says
  std::string gpu;   // by its PCI address
};

// The word that heads the best finding.
inline std::string_view heading_of(const Finding& best) { return best.symptom ? "Symptom" : "Cause"; }

inline std::vector<std::string> sentences_of(const std::vector<Evidence>& evidence) {
  std::vector<std::string> sentences;
  sentences.reserve(evidence.size());
  for (const Evidence& each : evidence) sentences.push_back(each.text);
  return sentences;
}

}  // namespace tracegpu
