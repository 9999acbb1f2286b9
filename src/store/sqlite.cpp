#include "sqlite.h"

#include <sqlite3.h>

#include "baton/base/error.h"

namespace baton::store {
namespace {

// For another connection's lock.
constexpr int kBusyMilliseconds = 5000;

int bind_value(sqlite3_stmt* statement, int index, const Sqlite::Value& value) {
  if (const auto* number = std::get_if<std::int64_t>(&value))
    return sqlite3_bind_int64(statement, index, *number);
  if (const auto* blob = std::get_if<Sqlite::Blob>(&value))
    return sqlite3_bind_blob64(statement, index, blob->bytes.data(), blob->bytes.size(), nullptr);
  // A null pointer would stand for NULL.
  const auto text = std::get<std::string_view>(value);
  return sqlite3_bind_text64(statement, index, text.empty() ? "" : text.data(), text.size(),
                             nullptr, SQLITE_UTF8);
}

}  // namespace

Sqlite::Rows::Rows(const Sqlite& database, sqlite3_stmt* statement)
    : database_(database), statement_(statement, sqlite3_reset) {}

bool Sqlite::Rows::next() {
  const int status = sqlite3_step(statement_.get());
  if (status != SQLITE_ROW && status != SQLITE_DONE) database_.require_ok(status);
  return status == SQLITE_ROW;
}

std::int64_t Sqlite::Rows::integer(int column) const {
  return sqlite3_column_int64(statement_.get(), column);
}

std::string_view Sqlite::Rows::bytes(int column) const {
  const void* start = sqlite3_column_blob(statement_.get(), column);
  return {static_cast<const char*>(start),
          static_cast<std::size_t>(sqlite3_column_bytes(statement_.get(), column))};
}

Sqlite::Sqlite(const std::filesystem::path& file) : connection_(nullptr, sqlite3_close) {
  sqlite3* opened = nullptr;
  const int status =
      sqlite3_open_v2(file.c_str(), &opened, SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX, nullptr);
  connection_.reset(opened);
  require_ok(status);
  sqlite3_busy_timeout(opened, kBusyMilliseconds);
}

void Sqlite::require_ok(int status) const {
  if (status == SQLITE_OK) return;
  std::string cause = sqlite3_errstr(status);
  if (status == SQLITE_CORRUPT || status == SQLITE_NOTADB) cause = "its file is damaged: " + cause;
  const int system_error = sqlite3_system_errno(connection_.get());
  if (system_error != 0 && (status == SQLITE_IOERR || status == SQLITE_CANTOPEN))
    cause += ": " + std::generic_category().message(system_error);
  throw Failure({ErrorKind::unavailable, std::move(cause)});
}

Sqlite::Rows Sqlite::query(const char* sql, std::initializer_list<Value> values) {
  Statement& statement = statements_.try_emplace(sql, nullptr, sqlite3_finalize).first->second;
  if (!statement) {
    sqlite3_stmt* compiled = nullptr;
    require_ok(sqlite3_prepare_v2(connection_.get(), sql, -1, &compiled, nullptr));
    statement.reset(compiled);
  }
  for (int index = 0; const Value& value : values)
    require_ok(bind_value(statement.get(), ++index, value));
  return {*this, statement.get()};
}

std::optional<std::int64_t> Sqlite::number(const char* sql, std::initializer_list<Value> values) {
  Rows rows = query(sql, values);
  return rows.next() ? std::optional(rows.integer(0)) : std::nullopt;
}

void Sqlite::run(const char* sql, std::initializer_list<Value> values) {
  for (Rows rows = query(sql, values); rows.next();) {
  }
}

void Sqlite::run_script(const std::string& sql) {
  require_ok(sqlite3_exec(connection_.get(), sql.c_str(), nullptr, nullptr, nullptr));
}

bool Sqlite::has_moved() const {
  int moved = 0;
  sqlite3_file_control(connection_.get(), "main", SQLITE_FCNTL_HAS_MOVED, &moved);
  return moved != 0;
}

}  // namespace baton::store
