#include "base/folder_socket.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/error.h"

namespace tracegpu {
namespace {

// It leads through the descriptor, because a folder's path may be longer than a socket's address can be.
sockaddr_un address_in(const Fd& folder, const char* name) {
  sockaddr_un address{.sun_family = AF_UNIX};
  fmt::format("/proc/self/fd/{}/{}", folder.get(), name).copy(address.sun_path, sizeof(address.sun_path) - 1);
  return address;
}

}  // namespace

FolderSocket::FolderSocket(const std::string& folder, const char* name, int type)
    : folder_(open_file(folder, O_RDONLY | O_DIRECTORY)),
      name_(name),
      socket_(socket(AF_UNIX, type | SOCK_CLOEXEC | SOCK_NONBLOCK, 0)) {
  const sockaddr_un address = address_in(folder_, name);
  unlinkat(folder_.get(), name, 0);
  if (bind(socket_.get(), reinterpret_cast<const sockaddr*>(&address), sizeof(address)) != 0 ||
      fchmodat(folder_.get(), name, 0666, 0) != 0 || listen(socket_.get(), SOMAXCONN) != 0)
    throw Error(ExitStatus::cannot_trace, fmt::format("cannot listen on {}/{}: {}", folder, name, reason()));
}

FolderSocket::~FolderSocket() { unlinkat(folder_.get(), name_, 0); }

FolderSocket::Client FolderSocket::accept() const {
  Fd client(accept4(socket_.get(), nullptr, nullptr, SOCK_CLOEXEC));
  ucred peer{};
  socklen_t size = sizeof(peer);
  if (getsockopt(client.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0) return {};
  return {std::move(client), peer.uid};
}

Fd connect_in_folder(const std::string& folder, const char* name, int type) {
  const Fd opened = open_file(folder, O_PATH | O_DIRECTORY);
  const sockaddr_un address = address_in(opened, name);
  Fd server(socket(AF_UNIX, type | SOCK_CLOEXEC, 0));
  if (connect(server.get(), reinterpret_cast<const sockaddr*>(&address), sizeof(address)) != 0) server.reset();
  return server;
}

}  // namespace tracegpu
