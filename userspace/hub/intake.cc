#include "hub/intake.h"

#include <fmt/core.h>

namespace tracegpu {
namespace {

using namespace std::chrono_literals;

constexpr char stream_name[] = "trace-gpu";
constexpr char consumer_name[] = "hub";

void require(natsStatus status, std::string_view what) {
  if (status != NATS_OK)
    throw Error(ExitStatus::failed, fmt::format("JetStream cannot {}: {}", what, nats_error(status)));
}

}  // namespace

// The stream only evens out bursts. Whatever it drops or loses, the node sends again.
void Intake::subscribe() {
  subscription_.reset();
  jsCtx* context = nullptr;
  require(natsConnection_JetStream(&context, hub_.broker.get(), nullptr), "be used");
  jetstream_.reset(context);

  const std::string subjects = fmt::format("{}>", stored_subject);
  const char* subject = subjects.c_str();
  jsStreamConfig stream;
  jsStreamConfig_Init(&stream);
  stream.Name = stream_name;
  stream.Subjects = &subject;
  stream.SubjectsLen = 1;
  stream.Retention = js_WorkQueuePolicy;
  stream.MaxAge = Duration(10min).count();
  stream.MaxBytes = 1 << 30;
  stream.MaxMsgsPerSubject = 32;
  // A site may have made it with limits or replicas of its own.
  jsErrCode code{};
  const natsStatus added = js_AddStream(nullptr, context, &stream, nullptr, &code);
  if (code != JSStreamNameExistErr) require(added, "make the stream trace-gpu");

  jsConsumerConfig consumer;
  jsConsumerConfig_Init(&consumer);
  consumer.Durable = consumer_name;
  consumer.AckPolicy = js_AckExplicit;
  consumer.AckWait = Duration(10s).count();
  require(js_AddConsumer(nullptr, context, stream_name, &consumer, nullptr, nullptr), "make the consumer hub");

  jsSubOptions options;
  jsSubOptions_Init(&options);
  options.Stream = stream_name;
  options.Consumer = consumer_name;
  natsSubscription* subscription = nullptr;
  require(js_PullSubscribe(&subscription, context, subject, consumer_name, nullptr, &options, nullptr), "be read");
  subscription_.reset(subscription);
}

Duration Intake::step(Database& database) {
  const std::optional<Time> connection = hub_.broker.connected_since();
  if (!connection) return 200ms;
  if (subscribed_on_ != connection) {
    message_.reset();
    subscribe();
    subscribed_on_ = connection;
  }
  if (!message_) {
    natsMsgList list{};
    const natsStatus status = natsSubscription_Fetch(&list, subscription_.get(), 1, 1000, nullptr);
    if (list.Count > 0) message_.reset(std::exchange(list.Msgs[0], nullptr));
    natsMsgList_Destroy(&list);
    if (status != NATS_OK && status != NATS_TIMEOUT) subscribed_on_.reset();
    if (!message_) return subscribed_on_ ? 0s : 1s;
  }
  natsMsg* message = message_.get();
  const std::string_view subject = natsMsg_GetSubject(message);
  take(database, subject.substr(std::min(subject.size(), stored_subject.size())),
       {natsMsg_GetData(message), static_cast<std::size_t>(natsMsg_GetDataLength(message))});
  natsMsg_Ack(message, nullptr);
  message_.reset();
  return {};
}

// NATS has checked that the node is who its subject says. No name inside a message is believed.
void Intake::take(Database& database, std::string_view node, std::string_view bytes) {
  if (!is_node_name(node)) return hub_.refuse(node, "that is no node's name");
  Envelope message;
  try {
    message = decode_message(bytes);
  } catch (const Error& malformed) {
    return hub_.refuse(node, malformed.what());
  }
  Envelope answer;
  try {
    if (message.body.size() > part_size) throw BadData("a part of a recording is too large");
    database.query("select take($1, $2, $3, make_interval(secs => $4))",
                   {node, message.head, Json::binary({message.body.begin(), message.body.end()}),
                    seconds_of(hub_.settings.keep_age)});
    hub_.taken++;
  } catch (const BadData& bad) {
    hub_.refuse(node, bad.what());
    answer = refusal(bad.what());
  }
  answer.head["id"] = message.head["id"].is_number() ? message.head["id"] : Json();
  hub_.broker.publish(down_subject, node, answer);
}

}  // namespace tracegpu
