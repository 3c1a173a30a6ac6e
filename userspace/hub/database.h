// One connection to PostgreSQL.
#pragma once

#include <libpq-fe.h>

#include "base/error.h"
#include "wire/message.h"

namespace tracegpu {

using Json = Envelope::Head;

// The statement was refused for what it was given, and would be again.
class BadData : public Error {
 public:
  explicit BadData(const std::string& message) : Error(ExitStatus::failed, message) {}
};

// It connects when it is first used, and again after an outage. One thread owns it. Values reach a statement only as
// its parameters.
class Database {
 public:
  explicit Database(std::string address) : address_(std::move(address)) {}

  // Returns an object for each row. A parameter that is binary is sent as bytea, and an array or an object as JSON.
  // Throws BadData, or an Error that may pass.
  Json query(const std::string& sql, const std::vector<Json>& parameters = {});
  // The first column of each row, which is bytea, joined.
  std::string bytes(const std::string& sql, const std::vector<Json>& parameters);

  // Brings the tables up to this release's version. Throws a usage error if they are from a later one.
  void migrate();

 private:
  using Result = Owned<PGresult, PQclear>;

  PGconn* connection();
  Result run(const std::string& sql, const std::vector<Json>& parameters, bool binary);
  Result checked(PGresult* result);

  const std::string address_;
  Owned<PGconn, PQfinish> connection_;
};

}  // namespace tracegpu
