// Python's exceptions in the JSON report.
#pragma once

#include "incidents/incident_view.h"
#include "render/json/values.h"

namespace tracegpu {

// Each is given the function that writes a stack's frames.
using FramesJson = Json (*)(const Stack* stack);

// Null for another kind of incident.
Json exception_json(const Incident& incident, FramesJson frames);
// The exceptions that had ended other threads of the process.
Json thread_exceptions_json(const Incident& incident, FramesJson frames);

Json failed_calls_json(const Incident& incident, FramesJson frames);

}  // namespace tracegpu
