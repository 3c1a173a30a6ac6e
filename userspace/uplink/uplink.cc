#include "uplink/uplink.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <malloc.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "fleet/service.h"

namespace tracegpu {
namespace {

using namespace std::chrono_literals;

Fd take_folder(const std::string& path) {
  mkdir(path.c_str(), 0755);
  // Any user may open the folder, and so could lock that.
  Fd lock(open((path + "/lock").c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0600));
  if (!lock)
    throw Error(ExitStatus::usage, fmt::format("cannot write in {}: {}; make that folder, and give it to uid {}", path,
                                               reason(), geteuid()));
  if (flock(lock.get(), LOCK_EX | LOCK_NB) != 0) throw Error(ExitStatus::failed, "another uplink is using " + path);
  return lock;
}

}  // namespace

Uplink::Uplink(const UplinkSettings& settings)
    : settings_(settings),
      boot_(read_file("/proc/sys/kernel/random/boot_id").value_or("").substr(0, 36)),
      lock_(take_folder(uplink_folder(settings.store))),
      broker_(settings.broker),
      hub_(broker_, settings.host, [this](const Envelope::Head& request) { on_request(request); }),
      outbox_(uplink_folder(settings.store), hub_,
              [this](const Envelope::Head& question) { return ask_agent(question, 1min); }) {}

Envelope Uplink::ask_agent(const Envelope::Head& question, Duration patience) const {
  std::optional<Envelope> answer = ask_in_folder(settings_.store, socket_for_uplink, {question}, patience);
  if (!answer) throw Error(ExitStatus::failed, "no agent is running at " + settings_.store);
  return unless_refused(std::move(*answer));
}

bool Uplink::beat(bool stopping) {
  Envelope::Head head{{"type", "beat"},
                      {"boot", boot_},
                      {"interval", std::chrono::duration<double>(settings_.heartbeat).count()},
                      {"stopping", stopping}};
  try {
    head["lost_events"] = ask_agent({{"type", "health"}}, 1s).head.at("lost_events");
  } catch (const std::exception&) {
    // The hub takes a heartbeat with no count to mean that there is no agent.
  }
  return broker_.publish(live_subject, settings_.host, {head});
}

void Uplink::run() {
  users_.emplace(uplink_folder(settings_.store), socket_for_users,
                 [this](std::uint32_t user, const Envelope& question) { return relay(user, question); });
  say(fmt::format("this node is {}; users ask through {}", settings_.host, uplink_folder(settings_.store)));
  std::thread([this] { follow_agent(); }).detach();
  do {
    broker_.check();
  } while (!wait_for_stop(beat(false) ? settings_.heartbeat : std::min<Duration>(settings_.heartbeat, 1s)));
  beat(true);
  broker_.flush();
  unlink(fmt::format("{}/{}", uplink_folder(settings_.store), socket_for_users).c_str());
  stop_service();
}

void Uplink::follow_agent() {
  Envelope::Head known{{"agent", ""}, {"version", 0}, {"stored", 0}};
  std::string trouble;
  while (true) {
    try {
      // The agent answers when something has changed.
      Envelope::Head now =
          ask_agent({{"type", "changes"}, {"agent", known.at("agent")}, {"version", known.at("version")}}, 2min).head;
      if (now.at("host") != settings_.host)
        throw Error(ExitStatus::usage,
                    fmt::format("the agent calls this node {}: give both the same host", now.at("host").dump()));
      const bool is_new_agent = now.at("agent") != known.at("agent");
      if (is_new_agent) say("following the agent at " + settings_.store);
      now.update({{"type", "holdings"}, {"boot", boot_}});
      if (is_new_agent || !now.at("holdings").empty()) hub_.deliver({now});
      if (is_new_agent || now.at("stored") != known.at("stored")) {
        outbox_.send_what_is_missing();
        malloc_trim(0);
      }
      known = std::move(now);
      trouble.clear();
      // A crash loop, or the start of a job's ranks, is sent in batches.
      std::this_thread::sleep_for(100ms);
    } catch (const std::exception& failure) {
      if (std::exchange(trouble, failure.what()) != failure.what())
        say(trouble + "; until that changes, this node only answers its users");
      std::this_thread::sleep_for(1s);
    }
  }
}

void Uplink::on_request(const Envelope::Head& request) {
  constexpr std::size_t most_waiting = 64;
  const std::lock_guard lock(mutex_);
  WorkQueue& queue = request.at("look") == "snapshot" ? snapshots_ : evidence_;
  const std::int64_t failure = request.at("failure");
  const std::uint32_t user = request.at("uid");
  if (queue.waiting_cost() >= most_waiting || !gathering_.insert(failure).second) return;
  queue.post(
      [this, request, failure] {
        send_evidence(request);
        const std::lock_guard later(mutex_);
        gathering_.erase(failure);
      },
      1, user);
}

void Uplink::send_evidence(Envelope::Head request) {
  const Envelope::Head failure = request.at("failure");
  std::string trouble;
  try {
    request["type"] = "evidence";
    const Envelope evidence = ask_agent(request, 2min);
    // The agent has by now saved this job's incidents, and the hub must not conclude without them.
    outbox_.send_what_is_missing();
    std::string_view recordings = evidence.body;
    // The parts of two tries must not be mixed, should this one be cut short.
    std::int64_t name = std::chrono::system_clock::now().time_since_epoch().count();
    for (const std::size_t size : evidence.head.at("sizes")) {
      hub_.deliver({{"type", "evidence"}, {"failure", failure}, {"name", std::to_string(name++)}},
                   recordings.substr(0, size));
      recordings.remove_prefix(std::min(size, recordings.size()));
    }
  } catch (const std::exception& refused) {
    trouble = refused.what();
  }
  hub_.deliver({{{"type", "gathered"}, {"failure", failure}, {"trouble", trouble}}});
  malloc_trim(0);
}

Envelope Uplink::relay(std::uint32_t user, Envelope question) {
  // Whatever a user writes, it can be nothing but a question in their own name.
  const auto answer =
      hub_.ask(live_subject, {{{"type", "question"}, {"uid", user}, {"question", std::move(question.head)}}}, 10s);
  return answer ? *answer
                : refusal(broker_.connected_since() ? "the hub does not answer" : "the uplink cannot reach NATS");
}

}  // namespace tracegpu
