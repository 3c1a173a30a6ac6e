#include "agent/store/index.h"

#include <algorithm>

#include "agent/store/json.h"
#include "base/text.h"

namespace tracegpu {
namespace {

// JSON may spell a byte with six. Even then, a page and the repeats beside it are below the 1 MiB that a reader takes.
constexpr std::uint64_t page_bytes = 64 << 10;
constexpr std::size_t longest_summary = 4096;

bool is_recorded(const Occurrence& occurrence) { return !occurrence.file.empty(); }

// An estimate, because a crash loop comes here far more often than its index is written.
std::uint64_t text_bytes_of(const Occurrence& occurrence) {
  return 768 + occurrence.summary.size() + occurrence.job_id.size();
}

}  // namespace

Index::Index(Group group) : group_(std::move(group)) {
  for (const Occurrence& occurrence : group_.recent) tally(occurrence, 1);
  changed_.clear();
  limit_repeats();
}

void Index::tally(const Occurrence& occurrence, int sign) {
  changed_.insert({0, occurrence.page});
  text_bytes_ += sign * text_bytes_of(occurrence);
  if (!is_recorded(occurrence)) return;
  recordings_ += sign;
  recording_bytes_ += sign * on_disk(occurrence.size);
  const JobNames job = occurrence.job();
  if (!job.empty() && (recordings_of_job_[job] += sign) == 0) recordings_of_job_.erase(job);
}

std::uint64_t Index::growth_by(const Occurrence& occurrence) const {
  return on_disk(text_bytes_ + text_bytes_of(occurrence)) - on_disk(text_bytes_);
}

bool Index::is_new_job(const Occurrence& occurrence) const {
  const JobNames job = occurrence.job();
  return !job.empty() && !recordings_of_job_.contains(job);
}

std::vector<const Occurrence*> Index::spares() const {
  std::vector<const Occurrence*> found;
  std::set<JobNames> jobs;
  for (const Occurrence& occurrence : group_.recent) {
    if (found.size() == recordings_ - recordings_of_job_.size()) break;
    if (is_recorded(occurrence) && (occurrence.job().empty() || !jobs.insert(occurrence.job()).second))
      found.push_back(&occurrence);
  }
  return found;
}

const Occurrence* Index::oldest_recorded() const {
  return recordings_ == 0 ? nullptr : &*std::ranges::find_if(group_.recent, is_recorded);
}

const Occurrence* Index::newest_recorded() const {
  return recordings_ == 0 ? nullptr : &*std::find_if(group_.recent.rbegin(), group_.recent.rend(), is_recorded);
}

void Index::add(Occurrence occurrence) {
  occurrence.summary = shortened(occurrence.summary, longest_summary);
  group_.first = group_.count++ == 0 ? occurrence.time : std::min(group_.first, occurrence.time);
  occurrence.ordinal = group_.count;
  tally(occurrence, 1);
  const auto place = std::ranges::upper_bound(group_.recent, occurrence.time, {}, &Occurrence::time);
  group_.recent.insert(place, std::move(occurrence));
  limit_repeats();
}

void Index::forget_recording(const Occurrence& occurrence) {
  Occurrence& own = group_.recent[&occurrence - group_.recent.data()];
  tally(own, -1);
  own.file.clear();
  own.size = 0;
  tally(own, 1);
  limit_repeats();
}

bool Index::forget_oldest_repeat() {
  if (group_.recent.size() == std::max<std::size_t>(recordings_, 1)) return false;
  const auto oldest = std::ranges::find_if_not(group_.recent, is_recorded);
  tally(*oldest, -1);
  group_.recent.erase(oldest);
  return true;
}

void Index::limit_repeats() {
  while (group_.recent.size() > recordings_ + remembered_repeats) forget_oldest_repeat();
}

std::vector<std::string> Index::forget_before(WallTime time) {
  std::vector<std::string> files;
  auto next = group_.recent.begin();
  for (; next->time < time; ++next) {
    tally(*next, -1);
    if (is_recorded(*next)) files.push_back(next->file);
  }
  group_.recent.erase(group_.recent.begin(), next);
  return files;
}

// Repeats come and go, so none is moved to a page. The index's own file must name at least one occurrence.
void Index::fill_pages() {
  Occurrence& latest = group_.recent.back();
  changed_.insert(std::exchange(latest.page, 0));
  std::vector<Occurrence*> next_page;
  std::uint64_t bytes = 0;
  for (Occurrence& occurrence : group_.recent) {
    if (occurrence.page != 0 || !is_recorded(occurrence) || &occurrence == &latest) continue;
    next_page.push_back(&occurrence);
    if ((bytes += text_bytes_of(occurrence)) < page_bytes) continue;
    const std::uint32_t number = group_.pages.empty() ? 1 : *group_.pages.rbegin() + 1;
    group_.pages.insert(number);
    changed_.insert(number);
    for (Occurrence* moved : std::exchange(next_page, {})) moved->page = number;
    bytes = 0;
  }
}

Group Index::page(std::uint32_t number) const {
  Group part{group_.count, group_.first};
  std::ranges::copy_if(group_.recent, std::back_inserter(part.recent),
                       [&](const Occurrence& each) { return each.page == number; });
  return part;
}

bool Index::write(const Shelf& shelf) {
  fill_pages();
  const std::string& signature = group_.latest().signature;
  for (const std::uint32_t number : changed_) {
    if (number == 0) continue;
    const Group part = page(number);
    if (part.recent.empty()) {
      shelf.remove(index_name(signature, number));
      group_.pages.erase(number);
    } else if (!shelf.write(index_name(signature, number), encode_index(part))) {
      return false;
    }
  }
  Group own = page(0);
  own.pages = group_.pages;
  if (!shelf.write(index_name(signature), encode_index(own))) return false;
  changed_.clear();
  return true;
}

void Index::remove_files(const Shelf& shelf) const {
  const std::string& signature = group_.latest().signature;
  shelf.remove(index_name(signature));
  for (const std::uint32_t number : group_.pages) shelf.remove(index_name(signature, number));
}

}  // namespace tracegpu
