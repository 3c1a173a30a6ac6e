#include "agent/store/files.h"

#include <dirent.h>
#include <fcntl.h>
#include <fmt/core.h>
#include <linux/posix_acl.h>
#include <linux/posix_acl_xattr.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <set>

#include "agent/store/json.h"

namespace tracegpu {
namespace {

constexpr char unfinished[] = ".unfinished";
constexpr std::size_t signature_size = 16;
constexpr off_t largest_index = 1 << 20;

std::vector<std::string> names_in(int folder) {
  std::vector<std::string> names;
  const Owned<DIR, closedir> listing(fdopendir(openat(folder, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC)));
  while (const dirent* entry = listing ? readdir(listing.get()) : nullptr) names.emplace_back(entry->d_name);
  return names;
}

bool starts_with_signature(std::string_view name) {
  return name.size() > signature_size && name.find_first_not_of("0123456789abcdef") == signature_size;
}

bool is_recording_name(std::string_view name) {
  return starts_with_signature(name) && name.ends_with(".tgpu") && name.find('/') == std::string_view::npos;
}

bool is_page_name(const std::string& name) {
  if (!starts_with_signature(name)) return false;
  std::uint32_t page = 0;
  std::from_chars(name.data() + signature_size + 1, name.data() + name.size(), page);
  return page != 0 && name == index_name(name.substr(0, signature_size), page);
}

// Were the user to own their files, they could rewrite them, for root to read later.
bool let_read(int fd, std::uint32_t user, std::uint16_t rights) {
  constexpr auto nobody = static_cast<std::uint32_t>(ACL_UNDEFINED_ID);
  const struct {
    posix_acl_xattr_header header;
    posix_acl_xattr_entry entries[5];
  } list{{POSIX_ACL_XATTR_VERSION},
         {{ACL_USER_OBJ, static_cast<std::uint16_t>(rights | ACL_WRITE), nobody},
          {ACL_USER, rights, user},
          {ACL_GROUP_OBJ, 0, nobody},
          {ACL_MASK, rights, nobody},
          {ACL_OTHER, 0, nobody}}};
  return user == geteuid() || fsetxattr(fd, "system.posix_acl_access", &list, sizeof(list), 0) == 0;
}

std::optional<Group> read_index(int folder, const std::string& name) {
  struct stat status {};
  const auto is_plain = [&] { return S_ISREG(status.st_mode) && status.st_size <= largest_index; };
  if (fstatat(folder, name.c_str(), &status, AT_SYMLINK_NOFOLLOW) != 0 || !is_plain()) return std::nullopt;
  const Fd file(openat(folder, name.c_str(), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC));
  if (!file || fstat(file.get(), &status) != 0 || !is_plain()) return std::nullopt;
  return decode_index(read_to_end(file.get()).value_or(""));
}

// A page is written before the index that lists it. It is removed once it is empty, which may be before it is read
// here.
void add_pages(int folder, const std::string& signature, Group& group, std::vector<std::string>& unreadable) {
  for (const std::uint32_t number : group.pages) {
    const std::string name = index_name(signature, number);
    auto page = read_index(folder, name);
    if (!page) {
      if (faccessat(folder, name.c_str(), F_OK, 0) == 0) unreadable.push_back(name);
      continue;
    }
    for (Occurrence& occurrence : page->recent) group.recent.emplace_back(std::move(occurrence)).page = number;
  }
  std::ranges::stable_sort(group.recent, {}, &Occurrence::time);
}

}  // namespace

std::string index_name(const std::string& signature, std::uint32_t page) {
  return page == 0 ? signature + ".json" : fmt::format("{}-{}.json", signature, page);
}

std::string recording_name(const Occurrence& occurrence) {
  const auto milliseconds = occurrence.time.time_since_epoch() / std::chrono::milliseconds(1);
  return fmt::format("{}-{}-{}.tgpu", occurrence.signature, milliseconds, occurrence.pid);
}

Shelf::Shelf(int store, std::uint32_t owner, bool create) : owner_(owner) {
  const std::string name = std::to_string(owner);
  if (create && mkdirat(store, name.c_str(), 0700) != 0 && errno != EEXIST) return;
  folder_.reset(openat(store, name.c_str(), O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
  if (!create || !folder_) return;
  if (struct stat status{}; fstat(folder_.get(), &status) != 0 || status.st_uid != geteuid()) {
    folder_.reset();
    errno = EPERM;
    return;
  }
  shared_ = let_read(folder_.get(), owner, ACL_READ | ACL_EXECUTE);
}

bool Shelf::write(const std::string& name, std::string_view bytes) const {
  remove(unfinished);
  const Fd file(openat(folder_.get(), unfinished, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
  if (!file) return false;
  let_read(file.get(), owner_, ACL_READ);
  if (write_all(file.get(), bytes) && fsync(file.get()) == 0 &&
      renameat(folder_.get(), unfinished, folder_.get(), name.c_str()) == 0) {
    fsync(folder_.get());
    return true;
  }
  remove(unfinished);
  return false;
}

void Shelf::remove(const std::string& name) const {
  const int earlier = errno;
  unlinkat(folder_.get(), name.c_str(), 0);
  errno = earlier;
}

std::vector<Group> Shelf::groups(std::vector<std::string>& unreadable) const {
  std::vector<Group> groups;
  for (const std::string& name : names_in(folder_.get())) {
    if (!starts_with_signature(name) || name.substr(signature_size) != ".json") continue;
    auto group = read_index(folder_.get(), name);
    if (!group) {
      unreadable.push_back(name);
      continue;
    }
    add_pages(folder_.get(), name.substr(0, signature_size), *group, unreadable);
    for (Occurrence& occurrence : group->recent) {
      // Where a file lies says whose it is, whatever it claims.
      occurrence.uid = owner_;
      occurrence.signature = name.substr(0, signature_size);
      struct stat status {};
      const bool kept = is_recording_name(occurrence.file) &&
                        fstatat(folder_.get(), occurrence.file.c_str(), &status, AT_SYMLINK_NOFOLLOW) == 0 &&
                        S_ISREG(status.st_mode);
      occurrence.size = kept ? status.st_size : 0;
      if (!kept) occurrence.file.clear();
    }
    groups.push_back(std::move(*group));
  }
  return groups;
}

void Shelf::remove_strays(const std::vector<Group>& groups, const std::vector<std::string>& unreadable) const {
  std::set<std::string> named;
  for (const Group& group : groups) {
    for (const Occurrence& occurrence : group.recent) named.insert(occurrence.file);
    for (const std::uint32_t page : group.pages) named.insert(index_name(group.latest().signature, page));
  }
  remove(unfinished);
  for (const std::string& name : names_in(folder_.get())) {
    if ((!is_recording_name(name) && !is_page_name(name)) || named.contains(name)) continue;
    const auto may_name_it = [&](const std::string& index) {
      return index.starts_with(name.substr(0, signature_size));
    };
    if (std::ranges::none_of(unreadable, may_name_it)) remove(name);
  }
}

std::vector<std::uint32_t> owners_in(int store) {
  std::vector<std::uint32_t> owners;
  for (const std::string& name : names_in(store)) {
    std::uint32_t owner = 0;
    std::from_chars(name.data(), name.data() + name.size(), owner);
    if (name == std::to_string(owner)) owners.push_back(owner);
  }
  return owners;
}

}  // namespace tracegpu
