// The store on disk: STORE/UID/SIGNATURE.json, and beside it SIGNATURE-TIME-PID.tgpu for each recording that it names.
// An index that names many recordings keeps the older ones in pages, SIGNATURE-NUMBER.json, which it lists.
// Everything belongs to the agent, and an access list lets one user read their folder. No link is ever followed.
#pragma once

#include <functional>

#include "agent/store/occurrence.h"
#include "base/handles.h"

namespace tracegpu {

std::string index_name(const std::string& signature, std::uint32_t page = 0);
std::string recording_name(const Occurrence& occurrence);
inline std::uint64_t on_disk(std::uint64_t bytes) { return (bytes + 4095) / 4096 * 4096; }

// One owner's folder.
class Shelf {
 public:
  // False, with errno, if it cannot be opened.
  Shelf(int store, std::uint32_t owner, bool create);
  explicit operator bool() const { return bool(folder_); }

  // The file appears whole and on disk, or not at all. False, with errno, if it failed.
  bool write(const std::string& name, std::string_view bytes) const;
  void remove(const std::string& name) const;

  // A recording that has gone is left out of its group. Adds the indexes that cannot be read to `unreadable`.
  std::vector<Group> groups(std::vector<std::string>& unreadable) const;
  // Removes what an agent that was killed had yet to name in an index.
  void remove_strays(const std::vector<Group>& groups, const std::vector<std::string>& unreadable) const;

  // False where the filesystem has no access lists, which leaves the files to root alone.
  bool is_shared() const { return shared_; }

 private:
  Fd folder_;
  std::uint32_t owner_;
  bool shared_ = true;
};

// The owners that have a folder.
std::vector<std::uint32_t> owners_in(int store);

}  // namespace tracegpu
