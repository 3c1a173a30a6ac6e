#include "capture/outside/decoder.h"

#include <arpa/inet.h>
#include <fmt/core.h>

#include <cstring>
#include <filesystem>

#include "base/bytes.h"
#include "base/text.h"
#include "capture/arch/cpu.h"
#include "capture/outside/mount_table.h"
#include "capture/secrets/mask.h"
#include "capture/snapshot/sockets.h"
#include "timeline/python/frame.h"

namespace tracegpu {
namespace {

// Of the names that the kernel gave, those from byte `from` on. A path whose start is not known begins with "...".
std::string path_from_names(const tg_call& record, std::size_t from) {
  std::string path;
  const std::size_t size = std::min<std::size_t>(record.names_size, sizeof(record.names));
  for (const std::string_view name : split(std::string_view(record.names, size).substr(std::min(from, size)), '\0')) {
    if (!name.empty()) path.insert(0, "/" + std::string(name));
  }
  return record.reaches_root == 0 ? "..." + path : path.empty() ? "/" : path;
}

std::string path_of_call(const tg_call& record) {
  const std::string_view given = text_in(record.given);
  if (given.empty() && record.names_size == 0) return {};
  std::string path = (std::filesystem::path(path_from_names(record, 0)) / given).lexically_normal();
  if (path.size() > 1 && path.ends_with('/')) path.pop_back();
  return with_secrets_masked(valid_utf8(path));
}

std::string text_of_endpoint(const tg_endpoint& end) {
  if ((end.family != AF_INET && end.family != AF_INET6) || end.port == 0) return {};
  std::array<std::uint32_t, 4> address{};
  std::memcpy(address.data(), end.address, sizeof(address));
  return endpoint(end.family, address.data(), ntohs(end.port));
}

Stack line_in(const RawStack& memory) {
  if (!memory.python) return {};
  Stack whole;
  for (const RawPythonFrame& frame : memory.python->frames) {
    if (frame.is_shim) continue;
    const Frame& added = whole.frames.emplace_back(decode_python_frame(memory.python->minor, frame));
    if (is_users_python(added)) break;
  }
  if (whole.frames.size() > 1)
    whole.frames.erase(whole.frames.begin() + 1, whole.frames.end() - (is_users_python(whole.frames.back()) ? 1 : 0));
  return whole;
}

}  // namespace

std::optional<Mount> CallDecoder::look_up_mount(const tg_call& record, std::string_view path) {
  constexpr std::size_t most_namespaces = 64;
  if (mounts_.size() > most_namespaces) mounts_.clear();
  MountTable& table = mounts_[record.mount_namespace];
  const Time now = Clock::now();
  // A failure's mount is named in the report, so it must come from a table that was read after the failure.
  const Time oldest = record.error != 0 ? time_from_ns(record.made_at) : now - std::chrono::seconds(30);
  if (table.read <= oldest) {
    // A short-lived process has gone by now, but it may have shared our mounts.
    std::error_code gone;
    const std::string name = fmt::format("mnt:[{}]", record.mount_namespace);
    for (const std::string& folder : {fmt::format("/proc/{}/", record.header.pid), std::string("/proc/self/")}) {
      if (table.read == now || std::filesystem::read_symlink(folder + "ns/mnt", gone) != name) continue;
      if (auto mounts = read_mounts(folder + "mountinfo"); !mounts.empty()) table = {now, std::move(mounts)};
    }
  }
  return table.read > oldest ? mount_of(table.mounts, path) : std::nullopt;
}

std::optional<OutsideCall> CallDecoder::decode(const tg_call& record, const RawStack& memory) {
  static_assert(static_cast<int>(Act::armed_timer) == TG_ARMED_TIMER && end_of_stream == TG_END_OF_STREAM &&
                gave_up == TG_GAVE_UP);
  if (record.act == TG_RENAMED_TO) {
    if (new_paths_.size() > 1024) new_paths_.clear();
    new_paths_[record.header.tid] = path_of_call(record);
    return std::nullopt;
  }
  OutsideCall call{.time = time_from_ns(record.made_at),
                   .tid = Tid(record.header.tid),
                   .name = arch::syscall_name(record.number),
                   .error = static_cast<int>(record.error),
                   .act = static_cast<Act>(record.act),
                   .path = path_of_call(record),
                   .local = text_of_endpoint(record.local),
                   .peer = text_of_endpoint(record.peer),
                   .size = record.size,
                   .has_writer = record.has_writer != 0,
                   .other = Pid(record.other_pid),
                   .line = line_in(memory)};
  if (record.descriptor >= 0) call.descriptor = record.descriptor;
  if (auto target = new_paths_.extract(record.header.tid); target && call.act == Act::renamed)
    call.new_path = std::move(target.mapped());
  if (call.name == "close") {
    // Another thread may have opened something under the same number since.
    call.path = call.local = call.peer = {};
  }
  // A routine failure, which is handed over later than it was made, needs no mount.
  if (call.path.empty() || record.made_at != record.header.time) return call;
  call.mount = look_up_mount(record, call.path);
  // What the kernel said of an open file is right even after a link, an unmount or the end of its namespace.
  if (const std::string type(text_in(record.filesystem)); !type.empty() && record.reaches_root != 0) {
    const std::string point = with_secrets_masked(valid_utf8(path_from_names(record, record.names_in_mount)));
    if (!call.mount || call.mount->point != point)
      call.mount = {point, valid_utf8(type), with_secrets_masked(valid_utf8(text_in(record.source)))};
  }
  return call;
}

}  // namespace tracegpu
