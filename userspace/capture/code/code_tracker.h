// Follows which code each traced process has mapped, so that a stack can be unwound after its process has gone.
#pragma once

#include <deque>
#include <unordered_map>

#include "base/elf_head.h"
#include "capture/captured.h"
#include "capture/code/code_files.h"

namespace tracegpu {

// Keeps the files of a process open for a report. It keeps their filesystems alive too, and the space of any that are
// deleted, so drop it as soon as no report is due.
struct FileHold {
  Pid pid{};
  std::shared_ptr<const void> files;
  bool is_in_image = false;  // some are on a mount that is likely to end soon after the job
  Time taken;
};
using FileHolds = std::vector<FileHold>;

class CodeTracker {
 public:
  explicit CodeTracker(FileInspector& inspector) : inspector_(inspector), files_(inspector) {}

  // These two are told at once, ahead of the events that they belong with.
  void note_view(Time time, Pid pid, std::uint32_t mount_namespace, std::uint32_t uid);
  void note_module(Pid pid, Address address, const ElfHead& head);

  // Takes events in time order. False for a mapping of a process that is not traced.
  bool observe(Captured& captured);

  // For a process that is failing.
  std::vector<CodeChanged> changed_files(Pid pid);

  // The process's mappings of code, or null.
  std::shared_ptr<const CodeMap> code_of(Pid pid) const;
  // Adds a hold on the process's files to those that `take_holds` gives.
  void hold_files_of(Pid pid);

  // The place of a regular file at this path of the process's, if it belongs to the process's user.
  Fd find_own_file(Pid pid, const std::string& path);
  void hold(Pid pid, std::shared_ptr<const void> file) {
    failed_.push_back({pid, std::move(file), false, Clock::now()});
  }

  // Who answers for it, if it is traced.
  std::optional<std::uint32_t> user_of(Pid pid) const;
  bool knows(Pid pid) const { return processes_.contains(pid); }
  std::vector<Pid> known() const;
  void forget(Pid pid) { processes_.erase(pid); }
  // Whether a process has begun to fail, and has yet to end.
  bool any_dying() const;
  FileHolds take_holds() { return std::exchange(failed_, {}); }

 private:
  using Holds = std::vector<std::shared_ptr<Fd>>;

  struct Code {
    Time started;
    std::shared_ptr<CodeMap> map = std::make_shared<CodeMap>();  // shared with stacks and children: copy to change
    std::shared_ptr<const Holds> holds;
    std::shared_ptr<const FileView> view;
    std::uint32_t user = 0;  // who answers for it
    bool dying = false;
  };

  struct NotedView {
    Time time;
    std::shared_ptr<const FileView> view;
    std::uint32_t user = 0;
  };

  struct NotedModule {
    Address code;
    std::string build_id;
  };

  void on_mapping(Code& code, Captured& captured, const Mapping& mapping);
  void hold_for_report(Pid pid, Tid tid, const Code& code);
  void on_exit(Pid pid, Code& code);
  void adopt_view(Pid pid, Code& code, Time time);

  FileInspector& inspector_;
  CodeFiles files_;
  std::unordered_map<Pid, Code> processes_;
  std::multimap<Pid, NotedView> views_;
  std::multimap<Pid, NotedModule> modules_;
  FileHolds failed_;
};

}  // namespace tracegpu
