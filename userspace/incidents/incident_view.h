// An incident with what has been worked out about it. The rules and every renderer start from this.
#pragma once

#include "incidents/fault_site.h"
#include "incidents/incident.h"
#include "incidents/last_words.h"

namespace tracegpu {

struct IncidentView {
  IncidentView(const Timeline& of_timeline, const Incident& of_incident)
      : timeline(of_timeline),
        incident(of_incident),
        process(*incident.process),
        threads(incident.threads(timeline)),
        python(view_python(process, threads)),
        site(incident.address() ? facts_about(incident, *incident.address()) : AddressFacts{}),
        handler(handler_of(timeline, incident)),
        last_words(last_words_of(incident, crashed_stack())),
        gpu_stack(gpu_stack_of(timeline, incident)) {}

  // Null if no thread crashed, or its stack is not known.
  const Stack* crashed_stack() const { return !threads.empty() && threads[0].crashed ? threads[0].stack : nullptr; }

  const Timeline& timeline;
  const Incident& incident;
  const Process& process;
  const std::vector<ThreadView>
      threads;  // the one that failed first, then the others in the order in which they started
  const PythonView python;
  const AddressFacts site;     // of the fault's address
  const Frame* const handler;  // that the fault ran, or null
  const std::optional<LastWords> last_words;
  const Stack* const gpu_stack;  // from the GPU core dump that came before it, or null
};

}  // namespace tracegpu
