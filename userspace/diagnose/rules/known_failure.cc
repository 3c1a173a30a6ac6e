// A row of the known failures names the cause. The finding takes that row's id.
#include "diagnose/abort_evidence.h"
#include "diagnose/rule_list.h"

namespace tracegpu::rules {

Verdict known_failure(const Case& it) {
  // A row that is only a symptom ranks below the causes that other rules find, so `last_words` gives it.
  // What is short of GPU memory has a rule of its own.
  if (!it.known || it.known->row->symptom || it.known->row->short_of == Resource::gpu_memory) return std::nullopt;
  return finding_of(it, *it.known);
}

}  // namespace tracegpu::rules
