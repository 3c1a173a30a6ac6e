// Turns the kernel programs' records into events.
#pragma once

#include <map>
#include <string_view>
#include <tuple>
#include <vector>

#include "base/elf_head.h"
#include "bpf/records.h"
#include "capture/captured.h"
#include "capture/descriptors/decoder.h"
#include "capture/last_words/decoder.h"
#include "capture/outside/decoder.h"
#include "capture/python/decoder.h"
#include "capture/python/exception_decoder.h"

namespace tracegpu {

// What a record asks of the collector, besides its event.
class DecoderListener {
 public:
  virtual ~DecoderListener() = default;
  // Called as soon as the record is read, while the process may still be there.
  virtual void on_exec(Time time, Pid pid, std::uint32_t mount_namespace, std::uint32_t uid) = 0;
  virtual void on_checkpoint(Pid pid) = 0;
  virtual void on_cgroup_entry(Time time, const tg_task& task) = 0;
  virtual void on_module(Pid pid, Address address, const ElfHead& head) = 0;
};

class Decoder {
 public:
  Decoder(DecoderListener& listener, std::vector<Captured>& out) : listener_(listener), out_(out) {}

  void decode(std::string_view record);
  // A CUDA call's stack comes through a ring of its own, and its Python frames through ours. This joins them.
  void add_python_frames(const CudaCall& call, RawStack& stack);
  // Drops the pages and files whose record was lost.
  void forget_pages_before(Time time);

 private:
  void on(const tg_task_created& record);
  void on(const tg_exec& record);
  void on(const tg_signal_sent& record);
  void on(const tg_signal_taken& record);
  void on(const tg_fault& record);
  void on(const tg_fault_mapping& record);
  void on(const tg_thread_state& record);
  void on(const tg_memory_call& record, bool has_stack);

  Captured& add(const tg_header& header, Event::What what);
  std::vector<MemoryCopy> take_pages(const tg_header& header);
  StackRef make_stack(const tg_registers& registers, std::vector<MemoryCopy> memory, std::string why_short);
  StackRef make_stack(const tg_header& header, const tg_short_stack& stack);

  DecoderListener& listener_;
  std::vector<Captured>& out_;
  TransferDecoder transfers_{out_};
  PythonDecoder python_;
  ExceptionDecoder exceptions_;
  LastWordsDecoder last_words_;
  CallDecoder calls_;
  std::map<std::pair<std::uint64_t, std::uint32_t>, std::vector<MemoryCopy>> pages_;  // by time and tid
  std::shared_ptr<RawStack> unclaimed_stack_;                                         // goes to the next event
  std::uint64_t stacks_made_ = 0;
};

Origin origin_of(const tg_task& task);
// Of the kernel's number for the state of a task.
std::string state_name(std::uint32_t state, bool on_cpu);

}  // namespace tracegpu
