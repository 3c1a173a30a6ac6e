// Turns the records of descriptor passing into events.
#pragma once

#include <map>
#include <vector>

#include "bpf/records.h"
#include "capture/captured.h"

namespace tracegpu {

class TransferDecoder {
 public:
  explicit TransferDecoder(std::vector<Captured>& out) : out_(out) {}

  void on(const tg_file& record);
  // Reads only as many numbers as were installed: the record may end there.
  void on(const tg_transfer& record);
  void on(const tg_descriptor_table& record);
  // Drops the files whose transfer was lost.
  void forget_files_before(Time time);

 private:
  struct Files {
    std::vector<PassedFile> described;
    std::vector<std::uint64_t> identities;
  };

  std::vector<Captured>& out_;
  std::map<std::pair<std::uint64_t, std::uint32_t>, Files> files_;  // by time and tid
};

}  // namespace tracegpu
