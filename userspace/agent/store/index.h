// What the store knows of one owner's signature, and the files in which it writes that down.
#pragma once

#include <map>

#include "agent/store/files.h"

namespace tracegpu {

// Any number of jobs may each have a recording in it. The older ones are moved to pages, so that no file grows past
// what a reader takes, and a repeat rewrites only one small file. It removes no recording itself.
class Index {
 public:
  static constexpr std::size_t remembered_repeats = 16;

  Index() = default;
  // One that has been read from its files.
  explicit Index(Group group);

  const Group& group() const { return group_; }
  std::size_t recordings() const { return recordings_; }
  // What its recordings take on disk, and an estimate from above for its own files.
  std::uint64_t bytes() const { return recording_bytes_ + on_disk(text_bytes_) + group_.pages.size() * on_disk(1); }
  // The most that `bytes` can grow by for this one, apart from its recording.
  std::uint64_t growth_by(const Occurrence& occurrence) const;

  // Whether it is of a job that has a name, and no recording here.
  bool is_new_job(const Occurrence& occurrence) const;
  // The recordings that are not the only one of a job, oldest first.
  std::vector<const Occurrence*> spares() const;
  bool has_spare() const { return recordings_ > 1 && recordings_ > recordings_of_job_.size(); }
  // Each is null if there is no recording.
  const Occurrence* oldest_recorded() const;
  const Occurrence* newest_recorded() const;

  // Each of these may move or forget other occurrences.
  void add(Occurrence occurrence);
  void forget_recording(const Occurrence& occurrence);
  // False if there is none. The only occurrence is never forgotten.
  bool forget_oldest_repeat();
  // Returns the names of their recordings. The latest must not be among them.
  std::vector<std::string> forget_before(WallTime time);

  bool needs_writing() const { return !changed_.empty(); }
  // False, with errno, if it failed. It may then be tried again.
  bool write(const Shelf& shelf);
  void remove_files(const Shelf& shelf) const;

 private:
  // Adds it to the totals, or with a `sign` of -1 takes it out of them.
  void tally(const Occurrence& occurrence, int sign);
  void limit_repeats();
  void fill_pages();
  Group page(std::uint32_t number) const;

  Group group_;
  std::size_t recordings_ = 0;
  std::uint64_t recording_bytes_ = 0;
  std::uint64_t text_bytes_ = 256;
  std::map<JobNames, int> recordings_of_job_;
  std::set<std::uint32_t> changed_;  // pages
};

}  // namespace tracegpu
