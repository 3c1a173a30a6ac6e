// The BPF object, loaded and attached.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/ids.h"
#include "bpf/records.h"
#include "capture/kernel/features.h"
#include "capture/kernel/ring_mark.h"
#include "timeline/events.h"

struct tracer_bpf;
struct bpf_object;
struct ring_buffer;
struct tg_settings;
struct tg_interpreter;
struct tg_jit_lists;
struct tg_program_shape;

namespace tracegpu {

struct KernelSettings {
  std::uint64_t cgroup_id = 0;
  std::uint64_t event_ring_size = 0;
  std::uint64_t failure_ring_size = 0;
  bool last_words = true;
  bool shares_rings = false;
  bool only_scans = false;  // the task iterator is loaded, and no hook
};

// Brings up to date the registers that a call preserves, of a thread that is blocked. Any thread may call it, at any
// time.
using RegisterReader = std::function<void(tg_task_found&)>;

// Silences libbpf unless TRACE_GPU_DEBUG is set.
void prepare_libbpf();

// Nothing is pinned, so every object goes when this process does, however it ends.
class KernelPrograms {
 public:
  using Reader = std::function<void(std::string_view record)>;

  // Takes out of `features` what the kernel turns out to refuse.
  KernelPrograms(Features& features, const KernelSettings& settings, Reader reader);
  ~KernelPrograms();
  KernelPrograms(const KernelPrograms&) = delete;
  KernelPrograms& operator=(const KernelPrograms&) = delete;

  void trace(Pid pid);
  void forget(Pid pid);
  bool traces(Pid pid) const;
  bool traces_any() const;
  void set_interpreter(Pid pid, const tg_interpreter& interpreter);
  // From now on, a program of this shape is known to hold this interpreter as soon as it starts.
  void add_python_program(const tg_program_shape& shape, const tg_interpreter& interpreter);
  bool has_hooks() const { return python_probe_fd() >= 0; }
  int python_probe_fd() const;
  int probe_sites_fd() const;
  bool uses_uprobe_multi() const { return settings().has_cookies != 0; }
  void set_jit_lists(Pid pid, const tg_jit_lists& lists);

  // One pass of the task iterator: tg_task_found records.
  std::string scan() const;
  RegisterReader register_reader() const;

  // Readable when a program has asked for the collector.
  int wakeup_fd() const;
  // False if a record that is still being written has kept some of the earlier ones back.
  bool drain();

  // Each kind of loss, with whose the new ones are. Empty if there have been none since the last call.
  std::vector<Lost> new_losses();
  // Starts a round of reading perf's rings, and returns its number.
  std::uint32_t next_round();
  bool may_have_mapped_since(Pid pid, std::uint32_t round) const;
  // Times that the kernel skipped a program because it was already running on that CPU. A system call a program.
  std::uint64_t skipped_runs() const;
  std::vector<std::string> hooks() const;

  // For another object that is to trace the same processes: it gets our maps in place of its own.
  bool share_maps_with(bpf_object& other) const;
  const tg_settings& settings() const;

 private:
  int start(const Features& features, const KernelSettings& settings);
  void stop();
  void tell_the_time();

  Reader reader_;
  tracer_bpf* skeleton_ = nullptr;
  ring_buffer* rings_ = nullptr;
  std::vector<RingMark> marks_;
  tg_losses reported_totals_{};
  std::map<Pid, tg_losses> reported_;
  int budget_ = 0;  // records left in this drain
};

}  // namespace tracegpu
