#include "hub/pages/server.h"

#include <fmt/core.h>
#include <httplib.h>
#include <openssl/crypto.h>

#include <semaphore>

#include "base/text.h"
#include "hub/join/sandbox.h"
#include "hub/pages/html.h"

namespace tracegpu {
namespace {

using httplib::Request;
using httplib::Response;

constexpr char html_type[] = "text/html; charset=utf-8";
constexpr char text_type[] = "text/plain; charset=utf-8";
constexpr char page_policy[] =
    "default-src 'none'; style-src 'unsafe-inline'; frame-src 'self'; form-action 'self'; frame-ancestors 'self'";
// A report has scripts, and was made from a node's data. It gets an origin of its own, and can send nothing anywhere.
constexpr char report_policy[] =
    "sandbox allow-scripts; default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'; img-src data:; "
    "frame-ancestors 'self'";

std::string read_password(const std::string& path) {
  constexpr std::size_t shortest = 12;
  const std::optional<std::string> text = read_file(path);
  if (!text)
    throw Error(
        ExitStatus::usage,
        fmt::format("cannot read the pages' password from {}: {}; --password-file names another file", path, reason()));
  const std::size_t start = text->starts_with("\xef\xbb\xbf") ? 3 : 0;
  std::string password = text->substr(start, text->find_last_not_of(" \t\r\n") + 1 - start);
  if (password.size() < shortest || printable(password) != password)
    throw Error(ExitStatus::usage,
                fmt::format("{} must hold one line of UTF-8, with at least {} characters", path, shortest));
  return password;
}

bool is_authorized(const Request& request, const std::string& password) {
  const std::string given = request.get_header_value("Authorization");
  const auto is = [&](const std::string& wanted) {
    return given.size() == wanted.size() && CRYPTO_memcmp(given.data(), wanted.data(), given.size()) == 0;
  };
  return is("Bearer " + password) || is(httplib::make_basic_authentication_header("admin", password).second);
}

// Each of the server's threads has a connection of its own.
Database& database_of(const Hub& hub) {
  thread_local Database database(hub.settings.database);
  return database;
}

void serve_table(const Hub& hub, const Request& request, Response& response) {
  const Table& table = table_named(request.matches[1].str());
  const Filters filters{{request.params.begin(), request.params.end()}};
  const Json rows = rows_of(database_of(hub), table, filters);
  if (request.matches[2].matched)
    return response.set_content(Json{{table.name, rows}}.dump(2, ' ', true) + "\n", "application/json");
  response.set_content(table_page(table, filters, rows), html_type);
}

void serve_job(const Hub& hub, const Request& request, Response& response) {
  static std::counting_semaphore<> joins(2);
  const std::string id = request.matches[1], ending = request.matches[2];
  Database& database = database_of(hub);
  const Json rows = database.query(
      "select j.*, coalesce(report, '') as report, coalesce(notes, '[]') as notes, "
      "(select coalesce(jsonb_agg(u.id order by place), '[]') from jsonb_array_elements(used) with ordinality as u(id, "
      "place) join recordings r on r.id = u.id::bigint) as recordings "
      "from failed_jobs j left join verdicts on failure = id where id = $1",
      {id});
  if (rows.empty())
    throw Error(ExitStatus::usage, fmt::format("there is no failed job with the number {}; it may have expired", id));
  const Json& recordings = rows[0].at("recordings");
  if (ending.empty()) return response.set_content(job_page(rows[0]), html_type);
  if (ending == ".txt") return response.set_content(rows[0].at("report").get<std::string>(), text_type);
  if (recordings.empty()) throw Error(ExitStatus::usage, "no recording of this job is kept");
  if (ending == ".tgpu") {
    // Recordings that are joined with `cat` are one file, and only one of them is in memory at a time.
    return response.set_chunked_content_provider(
        "application/octet-stream", [&hub, recordings](std::size_t /*offset*/, httplib::DataSink& sink) {
          try {
            for (const Json& each : recordings) {
              const std::string bytes = database_of(hub).bytes(
                  "select bytes from recording_parts where recording = $1 order by part", {each});
              if (bytes.empty() || !sink.write(bytes.data(), bytes.size())) return false;
            }
          } catch (const Error&) {
            return false;
          }
          sink.done();
          return true;
        });
  }
  if (!joins.try_acquire_for(std::chrono::seconds(20)))
    throw Error(ExitStatus::failed, "the hub is busy with other reports; try again");
  const std::shared_ptr<void> release(nullptr, [](void* /*nothing*/) { joins.release(); });
  const bool is_page = ending == ".html";
  response.body =
      join_recordings(database, hub.settings, recordings, ending == ".pftrace" ? "perfetto" : ending.substr(1)).body;
  response.set_header("Content-Type", is_page             ? html_type
                                      : ending == ".json" ? "application/json"
                                                          : "application/octet-stream");
  if (is_page) response.set_header("Content-Security-Policy", report_policy);
}

std::string metrics_of(const Hub& hub) {
  std::string text;
  const auto add = [&](std::string_view name, std::string_view help) {
    text += fmt::format("# HELP tracegpu_hub_{0} {1}\n# TYPE tracegpu_hub_{0} {2}\n", name, help,
                        name.ends_with("_total") ? "counter" : "gauge");
  };
  const auto add_one = [&](std::string_view name, std::string_view help, std::uint64_t value) {
    add(name, help);
    text += fmt::format("tracegpu_hub_{} {}\n", name, value);
  };
  add_one("messages_total", "Messages of nodes that have been stored.", hub.taken);
  add_one("refused_messages_total", "Messages that were malformed or too large.", hub.refused);
  add_one("verdicts_total", "Verdicts that have been given or revised.", hub.joined);
  add_one("unreadable_recordings_total", "Recordings that were left out of a verdict, and joins that failed.",
          hub.unreadable);
  add_one("nats_connected", "Whether the hub is connected to NATS.", hub.broker.connected_since() ? 1 : 0);
  Database& database = database_of(hub);
  add_one("waiting_jobs", "Failed jobs that have no verdict yet.",
          database.query("select count(*) from failures where due is not null and not settled").at(0).at("count"));
  add("nodes", "Nodes, by their state on the page of agents.");
  for (const Json& row : database.query("select state, count(node) from unnest('{ok, stopped, silent, no agent, losing "
                                        "events}'::text[]) state left join agents using (state) group by 1 order by 1"))
    text += fmt::format("tracegpu_hub_nodes{{state={}}} {}\n", row.at("state").dump(), row.at("count").dump());
  return text;
}

void explain_failure(const Request& request, Response& response, const std::exception_ptr& thrown) {
  std::string why;
  response.status = 503;
  try {
    std::rethrow_exception(thrown);
  } catch (const Error& error) {
    why = error.what();
    if (error.status() == ExitStatus::usage) response.status = request.params.empty() ? 404 : 400;
  } catch (const std::exception& bug) {
    why = std::string("internal error, please report it: ") + bug.what();
  }
  const bool wants_json = request.path.ends_with(".json");
  response.set_content(wants_json ? refusal(printable(why)).head.dump() + "\n" : message_page(why),
                       wants_json ? "application/json" : html_type);
}

}  // namespace

PageServer::PageServer(const HubSettings& settings) {
  const auto& [host, wanted_port] = settings.listen;
  if (host.empty()) return;
  password_ = read_password(settings.password_file);
  server_ = std::make_unique<httplib::Server>();
  // The library's default lets a second server share the port.
  server_->set_socket_options([](int socket) {
    const int yes = 1;
    setsockopt(socket, SOL_SOCKET, SO_REUSEADDR, &yes, sizeof(yes));
  });
  const int port = wanted_port == 0                           ? server_->bind_to_any_port(host)
                   : server_->bind_to_port(host, wanted_port) ? wanted_port
                                                              : -1;
  const std::string shown = host.find(':') == std::string::npos ? host : "[" + host + "]";
  if (port < 0)
    throw Error(ExitStatus::failed, fmt::format("cannot listen on {}:{}: {}; --listen names another address, or off",
                                                shown, wanted_port, reason()));
  address_ = fmt::format("{}:{}", shown, port);
}

PageServer::~PageServer() = default;

void PageServer::start(Hub& hub) {
  if (!server_) return;
  using Handled = httplib::Server::HandlerResponse;
  httplib::Server& server = *server_;
  // Each thread may hold a connection to PostgreSQL, which allows 100 by default.
  server.new_task_queue = [] { return new httplib::ThreadPool(12); };
  server.set_payload_max_length(0).set_keep_alive_max_count(1).set_keep_alive_timeout(2).set_exception_handler(
      explain_failure);
  server.set_default_headers(
      {{"X-Content-Type-Options", "nosniff"}, {"Referrer-Policy", "no-referrer"}, {"Cache-Control", "no-store"}});
  server.set_pre_routing_handler([this](const Request& request, Response& response) {
    const bool only_reads = request.method == "GET" || request.method == "HEAD";
    if (only_reads && (request.path == "/healthz" || is_authorized(request, password_))) return Handled::Unhandled;
    response.status = only_reads ? 401 : 405;
    response.set_header("WWW-Authenticate", R"(Basic realm="trace-gpu", charset="UTF-8")");
    response.set_content("The pages can only be read, as admin with the hub's password.\n", text_type);
    return Handled::Handled;
  });
  server.set_post_routing_handler([](const Request& /*request*/, Response& response) {
    if (!response.has_header("Content-Security-Policy")) response.set_header("Content-Security-Policy", page_policy);
  });
  server.Get("/", [](const Request& /*request*/, Response& response) { response.set_redirect("jobs"); });
  server.Get("/healthz", [&hub](const Request& /*request*/, Response& response) {
    const bool is_saving = wall_seconds() - hub.heard_until < 10;
    response.status = is_saving && hub.broker.connected_since() ? 200 : 503;
    response.set_content(response.status == 200 ? "ok\n"
                         : is_saving            ? "NATS cannot be reached\n"
                                                : "PostgreSQL cannot be reached\n",
                         text_type);
  });
  server.Get("/metrics", [&hub](const Request& /*request*/, Response& response) {
    response.set_content(metrics_of(hub), "text/plain; version=0.0.4; charset=utf-8");
  });
  server.Get(R"(/job-(\d{1,18})(|\.txt|\.json|\.html|\.tgpu|\.pftrace))",
             [&hub](const Request& request, Response& response) { serve_job(hub, request, response); });
  server.Get(R"(/([a-z]{1,16})(\.json)?)",
             [&hub](const Request& request, Response& response) { serve_table(hub, request, response); });
  std::thread([&server] { server.listen_after_bind(); }).detach();
}

}  // namespace tracegpu
