#include "fleet/broker.h"

#include <arpa/inet.h>
#include <fmt/format.h>

#include <algorithm>
#include <cstring>

#include "base/error.h"
#include "base/text.h"
#include "fleet/service.h"

namespace tracegpu {
namespace {

bool is_on_loopback(std::string_view url) {
  if (const std::size_t scheme = url.find("://"); scheme != std::string_view::npos) url.remove_prefix(scheme + 3);
  const std::string host(url.starts_with('[') ? url.substr(0, url.find(']') + 1) : url.substr(0, url.find(':')));
  in_addr address{};
  return host == "localhost" || host == "[::1]" ||
         (inet_pton(AF_INET, host.c_str(), &address) == 1 && ntohl(address.s_addr) >> 24 == IN_LOOPBACKNET);
}

void use_tls(natsOptions* options, const std::string& folder) {
  natsStatus status = natsOptions_SetSecure(options, true);
  if (status == NATS_OK) status = natsOptions_LoadCATrustedCertificates(options, (folder + "/ca.pem").c_str());
  if (status == NATS_OK)
    status = natsOptions_LoadCertificatesChain(options, (folder + "/cert.pem").c_str(), (folder + "/key.pem").c_str());
  if (status != NATS_OK)
    throw Error(ExitStatus::usage, fmt::format("cannot use the certificates in {}: {}", folder, nats_error(status)));
}

}  // namespace

std::string nats_error(natsStatus status) {
  const char* text = nats_GetLastError(nullptr);
  if (text == nullptr || *text == 0) return natsStatus_GetText(status);
  // It begins with a place in the library's source.
  const char* words = strstr(text, "): ");
  return words != nullptr ? words + 3 : text;
}

bool is_node_name(std::string_view name) {
  const auto is_plain = [](unsigned char c) { return std::isalnum(c) != 0 || c == '-' || c == '_' || c == '.'; };
  return !name.empty() && name.size() <= 253 && std::ranges::all_of(name, is_plain) && name.front() != '.' &&
         name.back() != '.' && name.find("..") == std::string_view::npos;
}

std::array<Setting, 2> settings_of(BrokerSettings& settings) {
  const auto set_servers = [&settings](const std::string& value) -> Wanted {
    const std::vector<std::string_view> urls = split(value, ',');
    settings.servers.assign(urls.begin(), urls.end());
    // A password would show in the list of processes, and a node is known by its certificate.
    const bool is_valid =
        !urls.empty() && std::ranges::count(urls, "") == 0 && value.find_first_of("@ ") == std::string::npos;
    return is_valid ? "" : "a list of servers such as nats://hub.example.org:4222, with no user or password";
  };
  return {{{"nats", "URL,...", "The NATS servers (default nats://127.0.0.1:4222)", set_servers},
           {"tls", "DIR", "The folder with ca.pem, cert.pem and key.pem; it is needed off loopback",
            [&settings](const std::string& value) { return set_path(settings.tls, value); }}}};
}

Broker::Broker(const BrokerSettings& settings) : servers_(fmt::format("{}", fmt::join(settings.servers, ", "))) {
  std::vector<const char*> urls;
  for (const std::string& url : settings.servers) {
    if (settings.tls.empty() && !is_on_loopback(url))
      throw Error(ExitStatus::usage, fmt::format("{} is not on loopback, so it needs TLS: make certificates with "
                                                 "make-fleet-identities, and name their folder with --tls",
                                                 url));
    urls.push_back(url.c_str());
  }
  natsOptions* made = nullptr;
  natsOptions_Create(&made);
  const Owned<natsOptions, natsOptions_Destroy> options(made);
  if (!settings.tls.empty()) use_tls(made, settings.tls);
  const auto on_change = [](natsConnection* /*connection*/, void* broker) {
    static_cast<Broker*>(broker)->changed_ = Clock::now();
  };
  const auto on_error = [](natsConnection* connection, natsSubscription* /*subscription*/, natsStatus status,
                           void* /*closure*/) {
    const char* text = nullptr;
    natsConnection_GetLastError(connection, &text);
    say(fmt::format("NATS: {}", text != nullptr && *text != 0 ? text : natsStatus_GetText(status)));
  };
  natsOptions_SetReconnectedCB(made, on_change, this);
  natsOptions_SetDisconnectedCB(made, on_change, this);
  natsOptions_SetErrorHandler(made, on_error, nullptr);
  natsOptions_SetMaxReconnect(made, -1);
  natsOptions_SetReconnectWait(made, 1000);
  // A server that has vanished is noticed after two of these.
  natsOptions_SetPingInterval(made, 20'000);
  natsOptions_SetSendAsap(made, true);
  natsStatus status = natsOptions_SetServers(made, urls.data(), static_cast<int>(urls.size()));
  if (status == NATS_OK) status = natsConnection_Connect(&connection_, made);
  was_connected_ = status == NATS_OK;
  if (was_connected_) {
    say("connected to NATS at " + servers_);
    return;
  }
  // Only a try that is not repeated tells why it failed.
  const std::string why = fmt::format("cannot connect to NATS at {}: {}", servers_, nats_error(status));
  if (status != NATS_NO_SERVER && status != NATS_TIMEOUT && status != NATS_SYS_ERROR)
    throw Error(
        ExitStatus::failed,
        why + "; check --tls, that the server's certificate has that name, and that nats.conf has this identity");
  say(why + "; trying again");
  natsOptions_SetRetryOnFailedConnect(made, true, on_change, this);
  status = natsConnection_Connect(&connection_, made);
  if (status != NATS_OK && status != NATS_NOT_YET_CONNECTED) throw Error(ExitStatus::failed, why);
}

void Broker::subscribe(const std::string& subject, Receiver receiver) {
  const auto on_message = [](natsConnection* /*connection*/, natsSubscription* /*subscription*/, natsMsg* message,
                             void* closure) {
    const Owned<natsMsg, natsMsg_Destroy> owned(message);
    (*static_cast<Receiver*>(closure))(
        natsMsg_GetSubject(message),
        {natsMsg_GetData(message), static_cast<std::size_t>(natsMsg_GetDataLength(message))});
  };
  natsSubscription* subscription = nullptr;
  const natsStatus status = natsConnection_Subscribe(&subscription, connection_, subject.c_str(), on_message,
                                                     &receivers_.emplace_back(std::move(receiver)));
  if (status != NATS_OK)
    throw Error(ExitStatus::failed, fmt::format("cannot subscribe to {}: {}", subject, nats_error(status)));
}

bool Broker::publish(std::string_view prefix, std::string_view node, const Envelope& message) {
  // The library would queue it, and a heartbeat that comes late is a false one.
  if (!connected_since()) return false;
  const std::string bytes = encode_message(message);
  return natsConnection_Publish(connection_, fmt::format("{}{}", prefix, node).c_str(), bytes.data(),
                                static_cast<int>(bytes.size())) == NATS_OK;
}

void Broker::flush() { natsConnection_FlushTimeout(connection_, 1000); }

std::optional<Time> Broker::connected_since() const {
  return natsConnection_Status(connection_) == NATS_CONN_STATUS_CONNECTED ? std::optional(changed_.load())
                                                                          : std::nullopt;
}

void Broker::check() {
  if (natsConnection_IsClosed(connection_)) {
    const char* text = nullptr;
    natsConnection_GetLastError(connection_, &text);
    say(fmt::format("NATS at {} has refused this connection: {}", servers_, text != nullptr ? text : ""));
    stop_service(ExitStatus::failed);
  }
  const bool is_up = connected_since().has_value();
  if (std::exchange(was_connected_, is_up) == is_up) return;
  say(fmt::format("{} NATS at {}", is_up ? "connected to" : "lost the connection to", servers_));
}

}  // namespace tracegpu
