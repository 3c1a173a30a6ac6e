#include "hub/database.h"

#include <fmt/core.h>

#include <array>

#include "base/text.h"

namespace tracegpu {
namespace {

// Each brings the tables from one version to the next. A released one is never changed.
constexpr const char* migrations[] = {
#include "migrations.inc"
};

std::string first_line(std::string_view text) { return std::string(text.substr(0, text.find('\n'))); }

Json value_at(const PGresult* result, int row, int column) {
  enum : Oid { boolean = 16, int8 = 20, int4 = 23, json = 114, float8 = 701, numeric = 1700, jsonb = 3802 };
  if (PQgetisnull(result, row, column) != 0) return {};
  const std::string_view text = PQgetvalue(result, row, column);
  const Oid type = PQftype(result, column);
  if (type == boolean) return text == "t";
  return type == int8 || type == int4 || type == json || type == float8 || type == numeric || type == jsonb
             ? Json::parse(text)
             : Json(text);
}

}  // namespace

PGconn* Database::connection() {
  if (connection_ && PQstatus(connection_.get()) == CONNECTION_OK) return connection_.get();
  // What the address says overrides the defaults before it.
  const std::array<const char*, 5> keys{"connect_timeout", "tcp_user_timeout", "dbname", "client_encoding"};
  const std::array<const char*, 5> values{"5", "30000", address_.c_str(), "UTF8"};
  connection_.reset(PQconnectdbParams(keys.data(), values.data(), 1));
  if (PQstatus(connection_.get()) != CONNECTION_OK)
    throw Error(ExitStatus::failed, "cannot connect to PostgreSQL: " + first_line(PQerrorMessage(connection_.get())));
  // Compiling a statement takes longer than any of these takes to run.
  checked(PQexec(connection_.get(),
                 "set timezone = 'UTC'; set datestyle = 'ISO'; set jit = off; set work_mem = '32MB'; set "
                 "client_min_messages = warning"));
  return connection_.get();
}

Database::Result Database::checked(PGresult* result) {
  Result owned(result);
  if (PQresultStatus(result) == PGRES_TUPLES_OK || PQresultStatus(result) == PGRES_COMMAND_OK) return owned;
  const char* state = PQresultErrorField(result, PG_DIAG_SQLSTATE);
  const char* text = PQresultErrorField(result, PG_DIAG_MESSAGE_PRIMARY);
  const std::string message = shortened(first_line(text != nullptr ? text : PQerrorMessage(connection_.get())), 300);
  // These are the classes of bad values, of broken constraints, of values too large for an index, and of `raise`.
  if (state != nullptr && starts_with_any(state, {"22", "23", "54", "P0"})) throw BadData(message);
  throw Error(ExitStatus::failed, "PostgreSQL: " + message);
}

Database::Result Database::run(const std::string& sql, const std::vector<Json>& parameters, bool binary) {
  std::vector<std::string> texts;
  std::vector<const char*> values;
  std::vector<int> sizes, formats;
  texts.reserve(parameters.size());
  for (const Json& each : parameters) {
    const std::string& text =
        texts.emplace_back(each.is_binary()   ? std::string(each.get_binary().begin(), each.get_binary().end())
                           : each.is_string() ? each.get<std::string>()
                                              : each.dump());
    values.push_back(each.is_null() ? nullptr : text.c_str());
    sizes.push_back(static_cast<int>(text.size()));
    formats.push_back(static_cast<int>(each.is_binary()));
  }
  return checked(PQexecParams(connection(), sql.c_str(), static_cast<int>(values.size()), nullptr, values.data(),
                              sizes.data(), formats.data(), static_cast<int>(binary)));
}

Json Database::query(const std::string& sql, const std::vector<Json>& parameters) {
  const Result result = run(sql, parameters, false);
  Json rows = Json::array();
  for (int row = 0; row < PQntuples(result.get()); row++) {
    Json& object = rows.emplace_back(Json::object());
    for (int column = 0; column < PQnfields(result.get()); column++)
      object[PQfname(result.get(), column)] = value_at(result.get(), row, column);
  }
  return rows;
}

std::string Database::bytes(const std::string& sql, const std::vector<Json>& parameters) {
  const Result result = run(sql, parameters, true);
  std::string all;
  for (int row = 0; row < PQntuples(result.get()); row++)
    all.append(PQgetvalue(result.get(), row, 0), PQgetlength(result.get(), row, 0));
  return all;
}

void Database::migrate() {
  query("create table if not exists migrations (version int primary key, applied timestamptz not null default now())");
  const std::size_t found = query("select coalesce(max(version), 0) as version from migrations").at(0).at("version");
  if (found > std::size(migrations))
    throw Error(ExitStatus::usage,
                fmt::format("the database has version {}, and this hub knows up to {}: use a newer hub", found,
                            std::size(migrations)));
  // The statements of one text are one transaction.
  for (std::size_t done = found; done < std::size(migrations); done++)
    checked(PQexec(connection(),
                   fmt::format("insert into migrations values ({});\n{}", done + 1, migrations[done]).c_str()));
}

}  // namespace tracegpu
