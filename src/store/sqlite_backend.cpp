#include <ranges>

#include <fcntl.h>
#include <unistd.h>

#include "baton/base/file.h"

#include "backend.h"
#include "sqlite.h"

namespace baton::store {
namespace {

// "btnR", which tells our files from other programs'.
constexpr std::int64_t kApplicationId = 0x62746e52;
constexpr std::int64_t kSweptAtOnce = 256;

// Each turn rewrites `kept_until` of the turns before it, so their contents are in another table.
constexpr std::string_view kSchema = R"sql(
CREATE TABLE turns (
  row INTEGER PRIMARY KEY, tenant TEXT NOT NULL, id TEXT NOT NULL, previous TEXT NOT NULL,
  expires INTEGER NOT NULL, kept_until INTEGER NOT NULL, bytes INTEGER NOT NULL,
  UNIQUE (tenant, id));
CREATE INDEX turns_by_age ON turns (tenant, kept_until);
CREATE TABLE contents (row INTEGER PRIMARY KEY, items BLOB NOT NULL, response BLOB NOT NULL);
CREATE TABLE tenants (tenant TEXT PRIMARY KEY, bytes INTEGER NOT NULL);
CREATE TRIGGER count_turn AFTER INSERT ON turns BEGIN
  INSERT INTO tenants VALUES (new.tenant, new.bytes)
    ON CONFLICT (tenant) DO UPDATE SET bytes = bytes + new.bytes;
END;
CREATE TRIGGER forget_turn AFTER DELETE ON turns BEGIN
  DELETE FROM contents WHERE row = old.row;
  UPDATE tenants SET bytes = bytes - old.bytes WHERE tenant = old.tenant;
  DELETE FROM tenants WHERE tenant = old.tenant AND bytes <= 0;
END;
)sql";

// A commit waits for the disk, and what is deleted is overwritten.
constexpr std::string_view kPragmas =
    "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA secure_delete = ON; "
    "PRAGMA journal_size_limit = 16777216;";

std::int64_t to_number(WallTime time) {
  return time.time_since_epoch().count();
}

// Whether it is one of ours already. If not, it is empty.
bool check_format(Sqlite& file) {
  if (file.number("SELECT count(*) FROM sqlite_master") == 0) return false;
  if (file.number("PRAGMA application_id") != kApplicationId)
    throw_invalid("its file is another program's database");
  if (const std::int64_t version = *file.number("PRAGMA user_version"); version != kFormatVersion)
    throw_invalid("its file has the format {}, and this release reads {}", version, kFormatVersion);
  return true;
}

// It holds prompts, so it is for its owner alone. A file that is there is not touched, since
// closing it would drop this process's locks on it.
void create_privately(const std::filesystem::path& path) {
  const int descriptor = open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
  if (descriptor >= 0) {
    close(descriptor);
  } else if (errno != EEXIST) {
    throw_invalid("its file cannot be created: {}", std::generic_category().message(errno));
  }
}

// How many there were, up to kSweptAtOnce.
std::int64_t drop_expired(Sqlite& file, WallTime now) {
  file.run(
      "DELETE FROM turns WHERE row IN (SELECT row FROM tenants CROSS JOIN turns USING (tenant) "
      "WHERE kept_until <= ? LIMIT ?)",
      {to_number(now), kSweptAtOnce});
  return *file.number("SELECT changes()");
}

// Returns the rows of that turn and of those before it.
std::vector<std::int64_t> keep_conversation(Sqlite& file, const Key& newest, std::int64_t until) {
  std::vector<std::int64_t> rows;
  for (Sqlite::Rows chain = file.query(
           "WITH RECURSIVE chain(row, id) AS (VALUES (NULL, ?2) UNION SELECT turns.row, previous "
           "FROM chain CROSS JOIN turns ON turns.tenant = ?1 AND turns.id = chain.id) "
           "SELECT row FROM chain WHERE row NOT NULL",
           {newest.tenant, newest.id});
       chain.next();)
    rows.push_back(chain.integer(0));
  for (const std::int64_t row : rows)
    file.run("UPDATE turns SET kept_until = ?1 WHERE row = ?2 AND kept_until < ?1", {until, row});
  return rows;
}

class SqliteBackend final : public Backend {
 public:
  explicit SqliteBackend(const Settings& settings) : settings_(settings) {}

  std::optional<std::size_t> put(const Key& key, const Record& record, WallTime now) override {
    const std::int64_t expires =
        to_number(now + std::chrono::floor<std::chrono::milliseconds>(settings_.lifetime));
    return write([&](Sqlite& file) {
      file.run("BEGIN IMMEDIATE");
      file.run("INSERT INTO turns VALUES (NULL, ?1, ?2, ?3, ?4, ?4, ?5)",
               {key.tenant, key.id, record.previous, expires, record.bytes()});
      file.run("INSERT INTO contents VALUES (last_insert_rowid(), ?, ?)",
               {Sqlite::Blob{record.items}, Sqlite::Blob{record.response}});
      const auto dropped = make_room(file, keep_conversation(file, key, expires), now);
      file.run(dropped ? "COMMIT" : "ROLLBACK");
      return dropped;
    });
  }

  std::optional<std::string> read_response(const Key& key, WallTime now) override {
    return use([&](Sqlite& file) -> std::optional<std::string> {
      Sqlite::Rows rows = file.query(
          "SELECT response FROM turns JOIN contents USING (row) "
          "WHERE tenant = ? AND id = ? AND expires > ?",
          {key.tenant, key.id, to_number(now)});
      if (!rows.next()) return std::nullopt;
      return std::string(rows.bytes(0));
    });
  }

  Chain read_chain(const Key& key, std::size_t max_bytes, WallTime now) override {
    using enum Chain::State;
    return use([&](Sqlite& file) -> Chain {
      std::vector<std::string> turns;
      std::size_t bytes = 0;
      for (std::string id = key.id; !id.empty();) {
        Sqlite::Rows rows = file.query(
            "SELECT previous, expires, items FROM turns JOIN contents USING (row) "
            "WHERE tenant = ? AND id = ?",
            {key.tenant, id});
        const bool is_there = rows.next();
        if (turns.empty() && (!is_there || rows.integer(1) <= to_number(now))) return {missing};
        if (!is_there) return {broken};
        bytes += 1 + turns.emplace_back(rows.bytes(2)).size();
        if (bytes > max_bytes) return {too_long};
        id = rows.bytes(0);
      }
      Chain chain;
      chain.items.reserve(bytes);
      for (const std::string& items : turns | std::views::reverse) chain.items += items;
      return chain;
    });
  }

  // One that has expired may still be kept for a later turn, and goes too.
  bool erase(const Key& key, WallTime now) override {
    return write([&](Sqlite& file) {
      const auto expires = file.number("SELECT expires FROM turns WHERE tenant = ? AND id = ?",
                                       {key.tenant, key.id});
      if (expires) file.run("DELETE FROM turns WHERE tenant = ? AND id = ?", {key.tenant, key.id});
      return expires > to_number(now);
    });
  }

  void sweep(WallTime now) override {
    while (write([&](Sqlite& file) { return drop_expired(file, now); }) == kSweptAtOnce) {
    }
    // The write-ahead log still has what was deleted.
    write([](Sqlite& file) { return file.number("PRAGMA wal_checkpoint(TRUNCATE)"); });
  }

  void check() override {
    if (is_present(path_)) {
      Sqlite file(path_);
      check_format(file);
    } else if (access(path_.parent_path().c_str(), W_OK) != 0) {
      throw_invalid("its file cannot be created: {}", std::generic_category().message(errno));
    }
  }

 private:
  std::optional<std::size_t> make_room(Sqlite& file, std::span<const std::int64_t> spared,
                                       WallTime now) const {
    const auto is_full = [&] {
      return std::cmp_greater(*file.number("SELECT sum(bytes) FROM tenants"), settings_.max_bytes);
    };
    std::size_t dropped = 0;
    while (is_full()) {
      if (drop_expired(file, now) > 0) continue;
      const auto oldest = file.number(
          "SELECT row FROM turns WHERE tenant = (SELECT tenant FROM tenants ORDER BY bytes DESC) "
          "ORDER BY kept_until LIMIT 1");
      if (!oldest || std::ranges::count(spared, *oldest) > 0) return std::nullopt;
      file.run("DELETE FROM turns WHERE row = ?", {*oldest});
      ++dropped;
    }
    return dropped;
  }

  std::unique_ptr<Sqlite> connect() {
    const std::scoped_lock lock(opening_);
    create_privately(path_);
    auto file = std::make_unique<Sqlite>(path_);
    // Before anything is written, since it may not be ours.
    const bool is_set_up = check_format(*file);
    file->run_script(std::string(kPragmas));
    if (is_set_up) return file;
    file->run("BEGIN IMMEDIATE");
    if (!check_format(*file)) {
      file->run_script(fmt::format("{} PRAGMA application_id = {}; PRAGMA user_version = {};",
                                   kSchema, kApplicationId, kFormatVersion));
    }
    file->run("COMMIT");
    return file;
  }

  // A failure closes the connection, and that undoes its transaction.
  template <class Work>
  std::invoke_result_t<Work, Sqlite&> use(Work work) {
    std::unique_ptr<Sqlite> file = idle_.take();
    // What is written to a deleted file would be lost with the next restart.
    if (file && file->has_moved()) {
      file.reset();
      idle_.clear();
    }
    if (!file) file = connect();
    auto result = work(*file);
    idle_.give_back(std::move(file));
    return result;
  }

  // SQLite's own way of waiting for a writer is to sleep and try again.
  template <class Work>
  std::invoke_result_t<Work, Sqlite&> write(Work work) {
    const std::scoped_lock lock(writing_);
    return use(work);
  }

  const Settings& settings_;
  const std::filesystem::path& path_ = std::get<std::filesystem::path>(settings_.place);
  std::mutex opening_;
  std::mutex writing_;
  IdleConnections<Sqlite> idle_;
};

}  // namespace

std::unique_ptr<Backend> make_sqlite_backend(const Settings& settings) {
  return std::make_unique<SqliteBackend>(settings);
}

}  // namespace baton::store
