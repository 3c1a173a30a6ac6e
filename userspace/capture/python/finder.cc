#include "capture/python/finder.h"

#include "base/error.h"
#include "base/text.h"

namespace tracegpu {
namespace {

tg_interpreter interpreter_at(const PythonBinary& python, std::uint64_t bias) {
  return {python.runtime + bias, python.code_type + bias, python.layout};
}

}  // namespace

void PythonFinder::teach_kernel(const PythonBinary& python) {
  const auto [start, end_of_code, end_of_data] = python.extents;
  programs_.add_python_program({end_of_code - start, end_of_data - start}, interpreter_at(python, -start));
}

// A file is probed for all its processes, because a forked worker can raise before the collector has heard of it. The
// probes do nothing in one that is not traced.
PythonFinder::Hold PythonFinder::probe(int file, const PythonBinary& python) {
  constexpr std::size_t most_files = 128;
  const auto status = status_of(file);
  if (!status) throw Error(ExitStatus::cannot_trace, "its file could not be opened");
  uprobes_.release_idle(Clock::now());
  std::erase_if(probed_, [](const auto& entry) { return entry.second.expired(); });
  std::weak_ptr<const Probes>& known = probed_[FileVersion::of(*status)];
  Hold hold = known.lock();
  if (!hold) {
    if (probed_.size() > most_files) throw Error(ExitStatus::cannot_trace, "too many different Pythons are in use");
    known = hold = std::make_shared<const Probes>(uprobes_, file, python.sites, programs_.python_probe_fd());
  }
  // The next script may be over before it could be probed.
  uprobes_.keep_for(std::chrono::minutes(1), hold->file, hold);
  return hold;
}

void PythonFinder::expect(const std::string& path) {
  const Fd file = inspector_.find(path, 0);
  const auto python = described_python(inspector_.parse(describe_python, file.get(), 0).value_or(""));
  if (!python || !python->why_unreadable.empty()) return;
  teach_kernel(*python);
  if (python->layout.header_growth != 0) return;
  try {
    expected_.push_back(probe(file.get(), *python));
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the reason is recorded when the job maps the file
  }
}

std::optional<PythonBinary> PythonFinder::inspect(const Captured& captured, const Mapping& mapping) {
  if (inspected_.size() >= 4096) inspected_.clear();
  const FileStamp stamp = captured.file->stamp;
  const std::array key{captured.device, mapping.inode, static_cast<std::uint64_t>(stamp.size),
                       static_cast<std::uint64_t>(stamp.modified_ns)};
  // With no stamp, this may be another image that was mounted under the same device number.
  if (const auto known = inspected_.find(key); known != inspected_.end() && stamp != FileStamp{}) return known->second;
  if (const auto description = inspector_.parse(describe_python, captured.place->get(), captured.device))
    return inspected_[key] = described_python(*description);
  const std::string why = "its file could not be read: " + inspection_failure();
  const std::string_view name = base_name(mapping.path);
  if (!name.starts_with("python") && !name.starts_with("libpython")) return std::nullopt;
  return PythonBinary{.version = "of unknown version", .why_unreadable = why};
}

std::shared_ptr<const tg_interpreter> PythonFinder::interpreter_of(Pid pid) const {
  const auto known = processes_.find(pid);
  return known != processes_.end() ? known->second.interpreter : nullptr;
}

std::optional<Event> PythonFinder::observe(const Captured& captured) {
  const Event& event = captured.event;
  if (std::holds_alternative<MemoryCleared>(event.what) || std::holds_alternative<ProcessExited>(event.what)) {
    processes_.erase(event.pid);
  } else if (const auto* forked = std::get_if<Forked>(&event.what)) {
    const auto parent = processes_.find(event.pid);
    Known child = parent != processes_.end() ? parent->second : Known{};
    // The kernel passes it on at a fork, unless the fork came first.
    if (child.interpreter && event.time < child.told && !forked->shares_memory) {
      programs_.set_interpreter(forked->child, *child.interpreter);
      child.told = Clock::now();
    }
    processes_[forked->child] = std::move(child);
  }

  const auto* mapping = std::get_if<Mapping>(&event.what);
  if (mapping == nullptr || !captured.place) return std::nullopt;
  Known& known = processes_[event.pid];
  // Any program may have an interpreter linked into it. Of libraries, only one is worth a look.
  const bool is_program = !std::exchange(known.has_program, true);
  if (known.has_python || (!is_program && !base_name(mapping->path).starts_with("libpython"))) return std::nullopt;
  const auto python = inspect(captured, *mapping);
  if (!python) return std::nullopt;

  known.has_python = true;
  Interpreter found{python->version, python->why_unreadable};
  if (python->why_unreadable.empty()) {
    const std::uint64_t bias = number(mapping->range.start) - mapping->offset - python->code_address_less_offset;
    known.interpreter = std::make_shared<const tg_interpreter>(interpreter_at(*python, bias));
    programs_.set_interpreter(event.pid, *known.interpreter);
    known.told = Clock::now();
    if (is_program) teach_kernel(*python);
    try {
      if (python->layout.header_growth != 0) throw Error(ExitStatus::cannot_trace, "it is a free-threaded build");
      if (programs_.has_hooks()) known.probes = probe(captured.place->get(), *python);
    } catch (const Error& refusal) {
      found.why_no_exceptions = refusal.what();
    }
    expected_.clear();
  }
  return Event{event.time, event.pid, event.tid, std::move(found)};
}

}  // namespace tracegpu
