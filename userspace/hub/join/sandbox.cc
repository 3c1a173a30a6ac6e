#include "hub/join/sandbox.h"

#include <fmt/core.h>
#include <poll.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/child_process.h"
#include "base/own_program.h"
#include "base/text.h"

namespace tracegpu {
namespace {

constexpr Duration longest_join = std::chrono::minutes(3);

Fd file_with(std::string_view bytes) {
  Fd file(memfd_create("join", MFD_CLOEXEC));
  if (!file || !write_all(file.get(), bytes) || lseek(file.get(), 0, SEEK_SET) != 0)
    throw JoinFailed("the recordings could not be handed over: " + reason());
  return file;
}

}  // namespace

Envelope join_recordings(Database& database, const HubSettings& settings, const Json& ids, std::string_view form) {
  Json recordings = database.query(
      "select r.id, host, kind, size from jsonb_array_elements($1) with ordinality as u(id, place) join recordings r "
      "on r.id = u.id::bigint order by place",
      {ids});
  std::vector<Fd> files;
  std::set<int> kept;
  std::uint64_t size = 0;
  for (Json& recording : recordings) {
    if ((size += recording.at("size").get<std::uint64_t>()) > settings.join_memory)
      throw JoinFailed(
          fmt::format("the recordings are larger than join_memory, which is {}", format_size(settings.join_memory)));
    files.push_back(file_with(
        database.bytes("select bytes from recording_parts where recording = $1 order by part", {recording.at("id")})));
    recording["fd"] = *kept.insert(files.back().get()).first;
  }
  const Fd output = file_with({});
  Pipe done = make_pipe();
  const Json order{{"recordings", recordings},
                   {"form", form},
                   {"memory", settings.join_memory},
                   {"clock_error", settings.clock_error.count()},
                   {"known_failures", settings.known_failures_file},
                   {"output", output.get()},
                   {"done", done.write.get()}};
  const Fd input = file_with(order.dump());
  kept.insert({input.get(), output.get(), done.write.get()});
  const std::vector<std::string> arguments{std::string(join_command), std::to_string(input.get())};
  // The exec leaves it nothing of the hub's memory, which holds a key and other users' jobs.
  ChildProcess child(kept, [&] { exec_own_program(arguments, kept); });
  done.write.reset();
  pollfd ended{done.read.get(), POLLIN, 0};
  char sign = 0;
  const bool is_in_time = poll(&ended, 1, static_cast<int>(longest_join / std::chrono::milliseconds(1))) == 1;
  const bool is_done = is_in_time && read(done.read.get(), &sign, 1) == 1;
  child.abandon();
  if (!is_in_time)
    throw JoinFailed(fmt::format("joining the recordings took more than {}", format_duration(longest_join)));
  if (!is_done)
    throw JoinFailed(fmt::format("joining the recordings crashed, or needed more than join_memory, which is {}",
                                 format_size(settings.join_memory)));
  lseek(output.get(), 0, SEEK_SET);
  try {
    return unless_refused(decode_message(read_to_end(output.get()).value_or("")));
  } catch (const std::exception& failure) {
    throw JoinFailed(failure.what());
  }
}

}  // namespace tracegpu
