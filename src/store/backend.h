#pragma once

#include "baton/store/store.h"

namespace baton::store {

// Of what either backend holds. A later release must still read every earlier one.
inline constexpr int kFormatVersion = 1;

// A Turn whose texts are zstd frames. Frames in a row unpack to their texts in a row.
struct Record {
  // With a guess at what its keys and its indexes take.
  std::int64_t bytes() const { return std::ssize(items) + std::ssize(response) + 400; }

  std::string previous;
  std::string items;
  std::string response;
};

struct Chain {
  enum class State { whole, missing, broken, too_long };

  State state = State::whole;
  std::string items;  // oldest first
};

// Where records are kept. Its methods are as those of Store, and may be called at the same time.
//
// A record can be read until it expires. It is kept for as long as a later turn needs it, unless
// room runs out. Then the tenant that takes the most loses its least recently used records.
class Backend {
 public:
  virtual ~Backend() = default;

  // Nothing if there is room for it only at the cost of its own conversation.
  virtual std::optional<std::size_t> put(const Key& key, const Record& record, WallTime now) = 0;
  virtual std::optional<std::string> read_response(const Key& key, WallTime now) = 0;
  virtual Chain read_chain(const Key& key, std::size_t max_bytes, WallTime now) = 0;
  virtual bool erase(const Key& key, WallTime now) = 0;
  virtual void sweep(WallTime now) = 0;
  // Throws if it could not be used.
  virtual void check() = 0;
};

// `settings` must outlive these.
std::unique_ptr<Backend> make_sqlite_backend(const Settings& settings);
std::unique_ptr<Backend> make_redis_backend(const Settings& settings);

// Connections that are not in use. One that has failed is not given back.
template <class Connection>
class IdleConnections {
 public:
  // Null if there is none.
  std::unique_ptr<Connection> take() {
    const std::scoped_lock lock(mutex_);
    if (idle_.empty()) return nullptr;
    std::unique_ptr<Connection> last = std::move(idle_.back());
    idle_.pop_back();
    return last;
  }

  void give_back(std::unique_ptr<Connection> connection) {
    const std::scoped_lock lock(mutex_);
    idle_.push_back(std::move(connection));
  }

  void clear() {
    const std::scoped_lock lock(mutex_);
    idle_.clear();
  }

 private:
  std::mutex mutex_;
  std::vector<std::unique_ptr<Connection>> idle_;
};

}  // namespace baton::store
