// Notices a CPython interpreter as it is mapped, and tells the kernel programs where it is.
#pragma once

#include <map>
#include <unordered_map>

#include "bpf/records.h"
#include "capture/captured.h"
#include "capture/code/file_inspector.h"
#include "capture/kernel/kernel_programs.h"
#include "capture/python/binary.h"
#include "capture/uprobes/uprobes.h"

namespace tracegpu {

class PythonFinder {
 public:
  PythonFinder(KernelPrograms& programs, FileInspector& inspector, Uprobes& uprobes)
      : programs_(programs), inspector_(inspector), uprobes_(uprobes) {}

  // Takes the events of traced processes in time order. Gives an event to follow a mapping that holds an interpreter.
  std::optional<Event> observe(const Captured& captured);
  // Probes this program, if it holds an interpreter, before it is started: a short script is over too soon otherwise.
  void expect(const std::string& path);

  // Null unless the process has an interpreter whose layout is known.
  std::shared_ptr<const tg_interpreter> interpreter_of(Pid pid) const;

 private:
  struct Probes {
    Probes(Uprobes& uprobes, int place, const ProbeSites& sites, int program)
        : file(uprobes, place, sites), links(file.attach(program)) {}

    ProbedFile file;
    ProbedFile::Links links;
  };
  // A file stays probed for as long as one of these is held.
  using Hold = std::shared_ptr<const Probes>;

  struct Known {
    bool has_program = false;  // its first file of code has been seen
    bool has_python = false;
    std::shared_ptr<const tg_interpreter> interpreter;
    Time told;  // when the kernel programs were
    Hold probes;
  };

  std::optional<PythonBinary> inspect(const Captured& captured, const Mapping& mapping);
  // Throws an Error if the kernel refuses.
  Hold probe(int file, const PythonBinary& python);
  void teach_kernel(const PythonBinary& python);

  KernelPrograms& programs_;
  FileInspector& inspector_;
  Uprobes& uprobes_;
  std::map<FileVersion, std::weak_ptr<const Probes>> probed_;
  std::vector<Hold> expected_;  // until the job starts its first interpreter
  std::unordered_map<Pid, Known> processes_;
  // By device, inode, size and time of change.
  std::map<std::array<std::uint64_t, 4>, std::optional<PythonBinary>> inspected_;
};

}  // namespace tracegpu
