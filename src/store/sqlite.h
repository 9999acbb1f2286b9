#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <variant>

struct sqlite3;
struct sqlite3_stmt;

namespace baton::store {

// One connection to an SQLite file, for one thread at a time. Whatever goes wrong throws a Failure
// that does not name the file.
class Sqlite {
 public:
  struct Blob {
    std::string_view bytes;
  };
  using Value = std::variant<std::int64_t, std::string_view, Blob>;

  // A statement that is running. Its values must outlive it.
  class Rows {
   public:
    Rows(const Sqlite& database, sqlite3_stmt* statement);

    bool next();
    std::int64_t integer(int column) const;
    // Of text or of a blob. They last until the next row.
    std::string_view bytes(int column) const;

   private:
    const Sqlite& database_;
    std::unique_ptr<sqlite3_stmt, int (*)(sqlite3_stmt*)> statement_;
  };

  explicit Sqlite(const std::filesystem::path& file);

  // `sql` is a literal, and is compiled once.
  Rows query(const char* sql, std::initializer_list<Value> values = {});
  // The first column of the first row, if there is one.
  std::optional<std::int64_t> number(const char* sql, std::initializer_list<Value> values = {});
  void run(const char* sql, std::initializer_list<Value> values = {});
  // For several statements.
  void run_script(const std::string& sql);

  // The file has been deleted or replaced since it was opened.
  bool has_moved() const;

 private:
  using Statement = std::unique_ptr<sqlite3_stmt, int (*)(sqlite3_stmt*)>;

  void require_ok(int status) const;

  std::unique_ptr<sqlite3, int (*)(sqlite3*)> connection_;
  std::map<const char*, Statement> statements_;
};

}  // namespace baton::store
