#include "stacks/symbols/modules.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/bytes.h"
#include "base/error.h"
#include "base/text.h"
#include "stacks/gpu/dump.h"

namespace tracegpu {
namespace {

// The kernel gives every 64-bit process the same one.
Fd own_vdso() {
  const auto* image = std::bit_cast<const Elf64_Ehdr*>(getauxval(AT_SYSINFO_EHDR));
  Fd copy(memfd_create("vdso", MFD_CLOEXEC));
  if (image != nullptr)
    write_all(copy.get(), as_bytes(image, image->e_shoff + std::size_t{image->e_shnum} * image->e_shentsize));
  return copy;
}

bool is_unchanged(int fd, const FileStamp& stamp) {
  struct stat status {};
  if (stamp == FileStamp{}) return true;
  return fstat(fd, &status) == 0 &&
         stamp == FileStamp{status.st_mtim.tv_sec * 1'000'000'000 + status.st_mtim.tv_nsec, status.st_size};
}

Fd open_place(int place) { return open_file(fmt::format("/proc/self/fd/{}", place), O_RDONLY | O_NONBLOCK); }

// The path is the job's to choose, so this opens no device and waits for no FIFO.
Fd open_regular(const std::string& path) {
  const Fd place = open_file(path, O_PATH);
  struct stat status {};
  return fstat(place.get(), &status) == 0 && S_ISREG(status.st_mode) ? open_place(place.get()) : Fd();
}

// With privileges, nothing may be opened but the very file that the job had mapped.
Fd open_same_file(const CodeFile& file) {
  if (file.identity.second == 0) return {};
  if (const auto held = file.descriptor()) return open_place(held->get());
  const Fd place = open_file(file.path, O_PATH);
  struct stat status {};
  const bool same = fstat(place.get(), &status) == 0 && S_ISREG(status.st_mode) &&
                    file.identity == std::pair(status.st_dev, status.st_ino) && is_unchanged(place.get(), file.stamp);
  return same ? open_place(place.get()) : Fd();
}

std::string build_id_of(const CodeFile& file, bool rewritten) {
  const std::string loaded = file.loaded_build_id();
  // A file that is rewritten in place changes in the process's memory too.
  return file.as_mapped && (rewritten || loaded.empty()) ? file.build_id : loaded;
}

void load(const CodeFile& file, Fd reached, Modules::Entry& entry) {
  if (file.path == "[vdso]") {
    entry.module = Module::open(own_vdso(), file.path);
    return;
  }
  const std::string loaded = file.loaded_build_id();
  const auto held = file.descriptor();
  const bool rewritten = held && !is_unchanged(held->get(), file.stamp);
  entry.build_id = build_id_of(file, rewritten);
  entry.why_missing = file.why_missing;

  const auto accept = [&](Fd fd, bool known_good) {
    auto module = fd ? Module::open(std::move(fd), file.path) : nullptr;
    if (module && (entry.build_id.empty() ? known_good : module->build_id() == entry.build_id))
      entry.module = std::move(module);
    return entry.module != nullptr;
  };
  // Where root is squashed, as on NFS, the user can open what the collector cannot.
  if (held && !reached) reached = open_place(held->get());
  if (held && !reached) entry.why_missing = "it could not be opened: " + reason();
  if (accept(std::move(reached), file.as_mapped && !rewritten)) return;
  if (!entry.build_id.empty() && accept(open_regular(file.path), false)) return;
  if (!entry.why_missing.empty()) return;
  if (!held) {
    entry.why_missing = "it was no longer open, and could not be found again";
  } else {
    entry.why_missing = rewritten || !file.as_mapped || !loaded.empty() ? "it has changed on disk since it was mapped"
                                                                        : "it is not an ELF file";
  }
}

}  // namespace

void Modules::reach(const CodeFile& file) {
  if (reached_.contains(&file) || precautions_.avoided.contains(&file)) return;
  precautions_.before_using(file);
  reached_[&file] = open_same_file(file);
}

Modules::Entry& Modules::find(const CodeFile& file) {
  precautions_.before_using(file);
  const auto [found, added] = entries_.try_emplace(&file);
  Entry& entry = found->second;
  if (!added) return entry;
  std::string_view name = base_name(file.path);
  if (constexpr std::string_view deleted = " (deleted)"; name.ends_with(deleted)) name.remove_suffix(deleted.size());
  entry.name = valid_utf8(name);
  if (const auto avoided = precautions_.avoided.find(&file); avoided != precautions_.avoided.end()) {
    entry.build_id = build_id_of(file, false);
    entry.why_missing = avoided->second;
    return entry;
  }
  load(file, std::move(reached_[&file]), entry);
  if (entry.module) entry.build_id = entry.module->build_id();
  return entry;
}

Stack Modules::read_dump(const CodeFile& file) {
  precautions_.before_using(file);
  if (precautions_.avoided.contains(&file)) return {.cut = precautions_.avoided[&file]};
  Fd dump = std::move(reached_[&file]);
  if (const auto held = file.descriptor(); held && !dump) dump = open_place(held->get());
  if (dump) return read_gpu_dump(dump.get());
  return {.cut = file.why_missing.empty() ? "it could not be opened" : file.why_missing};
}

}  // namespace tracegpu
