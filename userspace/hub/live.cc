#include "hub/live.h"

#include <fmt/core.h>

#include "hub/questions.h"

namespace tracegpu {

LiveMessages::LiveMessages(Hub& hub) : hub_(hub), database_(hub.settings.database) {
  hub_.broker.subscribe(fmt::format("{}>", live_subject), [this](std::string_view subject, std::string_view bytes) {
    receive(std::string(subject.substr(live_subject.size())), bytes);
  });
}

void LiveMessages::receive(const std::string& node, std::string_view bytes) {
  constexpr std::size_t longest = 8 << 10;
  if (!is_node_name(node)) return hub_.refuse(node, "that is no node's name");
  if (bytes.size() > longest) return hub_.refuse(node, "a heartbeat or a question is too long");
  try {
    Json head = decode_message(bytes).head;
    head.at("type") == "beat" ? note_beat(node, head) : queue_question(node, std::move(head));
  } catch (const std::exception& malformed) {
    hub_.refuse(node, malformed.what());
  }
}

// Each value is checked here, because one that PostgreSQL refused would take the other nodes' with it.
void LiveMessages::note_beat(const std::string& node, const Json& beat) {
  Json row{{"host", node},
           {"boot", beat.at("boot").get<std::string>()},
           {"time", wall_seconds()},
           {"beat", std::clamp(beat.at("interval").get<double>(), 0.5, 60.0)},
           {"stopping", beat.at("stopping").get<bool>()}};
  if (row.at("boot").get_ref<const std::string&>().size() > 64) return hub_.refuse(node, "its boot id is too long");
  if (beat.contains("lost_events")) row["lost_events"] = beat.at("lost_events").get<std::int64_t>();
  const std::lock_guard lock(mutex_);
  beats_[node] = std::move(row);
}

Duration LiveMessages::save_beats(Database& database) {
  std::unique_lock lock(mutex_);
  const double until = wall_seconds();
  std::map<std::string, Json> beats = std::exchange(beats_, {});
  lock.unlock();
  Json rows = Json::array();
  for (const auto& [node, row] : beats) rows.push_back(row);
  try {
    database.query("select take_beats($1)", {rows});
  } catch (const Error&) {
    lock.lock();
    beats_.merge(beats);
    throw;
  }
  hub_.heard_until = until;
  return std::chrono::milliseconds(500);
}

void LiveMessages::queue_question(const std::string& node, Json question) {
  constexpr std::size_t most_waiting = 256;
  const auto turn = static_cast<std::uint32_t>(std::hash<std::string>()(node));
  const Asker asker{node, question.at("uid"), hub_.settings.is_login_node(node)};
  const std::int64_t id = question.at("id");
  if (questions_.waiting_cost() >= most_waiting && questions_.has_waiting(turn))
    return hub_.refuse(node, "it asks too many questions");
  questions_.post(
      [this, asker, id, question = std::move(question.at("question"))] {
        Envelope answer;
        try {
          answer = answer_question(database_, asker, question);
        } catch (const Error& error) {
          answer = refusal(error.what());
        } catch (const std::exception& malformed) {
          hub_.refuse(asker.node, malformed.what());
          answer = refusal("the hub cannot read this question; is it of another version?");
        }
        answer.head["id"] = id;
        hub_.broker.publish(down_subject, asker.node, answer);
      },
      1, turn);
}

}  // namespace tracegpu
