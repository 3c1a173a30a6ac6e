#include "capture/code/file_inspector.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <linux/magic.h>
#include <linux/openat2.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <unistd.h>

#include <algorithm>

#include "base/bytes.h"
#include "base/confinement.h"
#include "base/error.h"
#include "capture/code/mounts.h"

namespace tracegpu {
namespace {

constexpr std::uint64_t parser_memory = 256 << 20;
constexpr itimerval parser_cpu_time{.it_value = {.tv_sec = 10}};

// Two paths follow it, a mount namespace's and a file's, or else a reader's uid, gid and groups. The children are
// forks, so a function has the same address in them.
struct Request {
  enum { find, find_folder, filesystem, parse, choose_reader, parse_as_reader } detached = find;
  std::uint64_t resolve = 0;
  FileInspector::Parser parser = nullptr;
  std::uint64_t offset = 0;
};

std::string encode(const Request& request, std::string_view path = {}) {
  return std::string(as_bytes(&request, sizeof(request))).append(path);
}

Request request_in(const Message& message) { return read_at<Request>(message.bytes, 0).value_or(Request{}); }

// A reply starts with its errno.
Message success(std::string_view result = {}, Fd file = {}) { return {'\0' + std::string(result), std::move(file)}; }
Message failure(int error = errno) { return {{static_cast<char>(error)}, {}}; }

void serve_as_parser(const Channel& opener) {
  if (!confine({.memory = parser_memory})) return;
  while (auto message = opener.receive()) {
    setitimer(ITIMER_PROF, &parser_cpu_time, nullptr);
    const Message reply = success(request_in(*message).parser(message->file.get()));
    message.reset();
    if (!opener.send(reply.bytes)) return;
  }
}

Message find_place(const Message& message) {
  const auto [detached, resolve, parser, offset] = request_in(message);
  const int root = message.file.get();
  const std::string mount_namespace = &message.bytes[sizeof(Request)];
  const char* path = &message.bytes[sizeof(Request) + mount_namespace.size() + 1];
  open_how how{.flags = O_PATH | O_CLOEXEC, .resolve = resolve};
  Fd place(static_cast<int>(resolve == 0 ? open(path, O_PATH | O_CLOEXEC)
                                         : syscall(SYS_openat2, root < 0 ? AT_FDCWD : root, path, &how, sizeof(how))));
  place = off_its_mount(std::move(place), mount_namespace);
  if (!place) return failure();
  if (detached == Request::find_folder) return success({}, std::move(place));
  struct statx status {};
  // Another user's FUSE mount tells root nothing. It has no devices, and what a process runs from it is a regular file.
  if (statx(place.get(), "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_TYPE, &status) != 0)
    return errno == EACCES && resolve == 0 ? success({}, std::move(place)) : failure();
  return S_ISREG(status.stx_mode) ? success({}, std::move(place)) : failure(ENODEV);
}

Message have_parsed(const Message& message, std::optional<WorkerProcess>& parser) {
  const Fd file = open_file(fmt::format("/proc/self/fd/{}", message.file.get()), O_RDONLY | O_NONBLOCK);
  if (!file || lseek(file.get(), static_cast<off_t>(request_in(message).offset), SEEK_SET) < 0) return failure();
  // If it died before, that was not this file's doing.
  for (int attempt = 0; attempt < 2; attempt++) {
    auto reply = parser->channel().send(message.bytes, file.get()) ? parser->channel().receive() : std::nullopt;
    if (reply) return {std::move(reply->bytes), {}};
    parser.emplace(serve_as_parser);
  }
  return failure(ENOEXEC);
}

FileReader reader_in(Message& message) {
  std::vector<gid_t> ids;
  while (const auto id = read_at<gid_t>(message.bytes, sizeof(Request) + ids.size() * sizeof(gid_t)))
    ids.push_back(*id);
  return {ids.at(0),
          ids.at(1),
          {ids.begin() + 2, ids.end()},
          message.file ? std::make_shared<Fd>(std::move(message.file)) : nullptr};
}

// Each such file gets a parser of its own, since the next may be another user's.
Message parse_as(const FileReader& reader, const Message& message) {
  const Request request = request_in(message);
  Pipe result = make_pipe();
  const int space = reader.user_namespace ? reader.user_namespace->get() : -1;
  const ChildProcess child({message.file.get(), result.write.get(), space}, [&] {
    Fd file;
    const auto open = [&] {
      file = open_file(fmt::format("/proc/self/fd/{}", message.file.get()), O_RDONLY | O_NONBLOCK);
      if (file && lseek(file.get(), static_cast<off_t>(request.offset), SEEK_SET) < 0) file.reset();
    };
    if (!confine({.memory = parser_memory, .reader = &reader}, open) || !file) return;
    setitimer(ITIMER_PROF, &parser_cpu_time, nullptr);
    write_all(result.write.get(), success(request.parser(file.get())).bytes.substr(0, Message::max_size));
  });
  result.write.reset();
  std::string reply = read_to_end(result.read.get()).value_or("");
  return reply.empty() ? failure(EACCES) : Message{std::move(reply), {}};
}

Message answer(Message& message, std::optional<WorkerProcess>& parser, FileReader& reader) {
  const Request request = request_in(message);
  if (request.detached == Request::choose_reader) {
    reader = reader_in(message);
    return success();
  }
  if (request.detached == Request::parse_as_reader) return parse_as(reader, message);
  if (request.detached == Request::parse) return have_parsed(message, parser);
  if (request.detached != Request::filesystem) return find_place(message);
  struct statfs status {};
  if (fstatfs(message.file.get(), &status) != 0) return failure();
  const FileInspector::Filesystem filesystem{status.f_type, (status.f_flags & ST_RDONLY) != 0};
  return success(as_bytes(&filesystem, sizeof(filesystem)));
}

void serve_as_opener(const Channel& collector) {
  std::optional<WorkerProcess> parser(std::in_place, serve_as_parser);
  FileReader reader;
  while (auto message = collector.receive()) {
    const Message reply = answer(*message, parser, reader);
    if (!collector.send(reply.bytes, reply.file.get())) return;
  }
}

std::string mount_namespace_path(Tid tid) { return fmt::format("/proc/{}/ns/mnt", tid); }

Fd file_of(std::optional<Message> reply) { return reply ? std::move(reply->file) : Fd(); }

}  // namespace

FileInspector::FileInspector() : opener_(std::make_unique<WorkerProcess>(serve_as_opener)) {}

Fd FileInspector::find(const std::string& mount_namespace, std::uint64_t resolve, int root, const std::string& path,
                       std::uint64_t device, bool by_path) {
  return file_of(ask(encode({.resolve = resolve}, mount_namespace + '\0' + path), root, device, by_path));
}

Fd FileInspector::find(const std::string& path, std::uint64_t device) { return find({}, 0, -1, path, device, true); }

Fd FileInspector::find_mapped(Tid tid, Address start, Address end, std::uint64_t device) {
  const std::string path = fmt::format("/proc/{}/map_files/{:x}-{:x}", tid, number(start), number(end));
  return find(mount_namespace_path(tid), 0, -1, path, device, false);
}

Fd FileInspector::find_in(int root, int mount_namespace, const std::string& path, std::uint64_t device) {
  const std::uint64_t resolve = RESOLVE_NO_SYMLINKS | (root >= 0 ? RESOLVE_IN_ROOT : 0);
  return find(fmt::format("/proc/{}/fd/{}", getpid(), mount_namespace), resolve, root, path, device, true);
}

Fd FileInspector::find_root(Pid pid) {
  const std::string paths = mount_namespace_path(leader_of(pid)) + '\0' + fmt::format("/proc/{}/root", pid);
  return file_of(ask(encode({Request::find_folder}, paths), -1, 0));
}

FileInspector::Filesystem FileInspector::filesystem_of(int place, std::uint64_t device) {
  // Until it has answered, it may be anyone's.
  patience_.set_served_by_user(device, true);
  const auto reply = ask(encode({Request::filesystem}), place, device);
  const Filesystem found = reply ? read_at<Filesystem>(reply->bytes, 0).value_or(Filesystem{}) : Filesystem{};
  // An overlay can lie on FUSE.
  patience_.set_served_by_user(device, !reply || found.type == FUSE_SUPER_MAGIC || found.type == OVERLAYFS_SUPER_MAGIC);
  return found;
}

std::optional<std::string> FileInspector::parse(Parser parser, int place, std::uint64_t device, std::uint64_t offset) {
  if (const auto reader = reader_for(device)) {
    constexpr std::size_t most_ids = 4096;
    std::vector<gid_t> ids{reader->uid, reader->gid};
    ids.insert(ids.end(), reader->groups.begin(), reader->groups.end());
    const std::string_view bytes = as_bytes(ids.data(), std::min(ids.size(), most_ids) * sizeof(gid_t));
    const int space = reader->user_namespace ? reader->user_namespace->get() : -1;
    const Request request{.detached = Request::parse_as_reader, .parser = parser, .offset = offset};
    if (ask(encode({Request::choose_reader}, bytes), space, device)) {
      if (auto reply = ask(encode(request), place, device)) return std::move(reply->bytes);
    }
  }
  auto reply = ask(encode({.detached = Request::parse, .parser = parser, .offset = offset}), place, device);
  return reply ? std::optional(std::move(reply->bytes)) : std::nullopt;
}

void FileInspector::read_as(std::uint64_t device, const std::shared_ptr<const FileReader>& reader) {
  std::erase_if(readers_, [](const auto& each) { return each.second.expired(); });
  readers_[device] = reader;
}

std::shared_ptr<const FileReader> FileInspector::reader_for(std::uint64_t device) const {
  const auto known = readers_.find(device);
  return known != readers_.end() ? known->second.lock() : nullptr;
}

std::optional<Message> FileInspector::ask(const std::string& request, int file, std::uint64_t device, bool by_path) {
  const auto fail = [](int error) {
    errno = error;
    return std::nullopt;
  };
  const Patience::Route route{user_, device, by_path};
  const Duration limit = patience_.limit_for(route, Clock::now());
  if (limit == Duration{}) return fail(ETIMEDOUT);
  if (!opener_ || !opener_->channel().send(request, file)) {
    opener_ = std::make_unique<WorkerProcess>(serve_as_opener);
    if (!opener_->channel().send(request, file)) return fail(ECHILD);
  }
  const Time asked = Clock::now();
  if (!opener_->channel().ready_within(limit)) {
    patience_.note_hang(route, limit, Clock::now(), std::move(opener_));
    return fail(ETIMEDOUT);
  }
  patience_.note_answer(route, Clock::now() - asked, Clock::now());
  auto reply = opener_->channel().receive();
  if (!reply) return fail(ECHILD);
  if (reply->bytes[0] != 0) return fail(static_cast<unsigned char>(reply->bytes[0]));
  reply->bytes.erase(0, 1);
  return reply;
}

std::string inspection_failure() { return errno == ETIMEDOUT ? "its filesystem did not answer" : reason(); }

}  // namespace tracegpu
