#pragma once

#include <filesystem>
#include <variant>

#include "baton/net/fair_pool.h"
#include "baton/net/redis.h"

// Keeps responses for later requests. Each turn of a conversation has only its own items, and names
// the one before it.
namespace baton::store {

struct Settings {
  // For the operator.
  std::string describe() const;

  std::variant<std::filesystem::path, net::RedisServer> place;
  std::string group = "baton";  // on a server, routers share the responses of their own group
  Duration lifetime = std::chrono::days(30);
  std::size_t max_bytes = std::size_t{1} << 30;
};

// The wall clock, since a response outlasts a restart.
using WallTime = std::chrono::sys_time<std::chrono::milliseconds>;

inline WallTime wall_time() {
  return std::chrono::floor<std::chrono::milliseconds>(std::chrono::system_clock::now());
}

struct Key {
  std::string tenant;
  std::string id;
};

struct Turn {
  std::string previous;  // empty at the start of a conversation
  std::string items;     // what it adds to the conversation
  std::string response;
};

class Backend;

// Its methods block, so they are for `threads`. When the store cannot be used, they throw a Failure
// that says why. It may be used from any thread, and the next call tries afresh.
class Store {
 public:
  explicit Store(Settings settings);
  ~Store();

  // It is safe from a crash once this returns. The turns before it are kept for as long as it is.
  // Returns how many responses were dropped to make room.
  std::size_t put(const Key& key, const Turn& turn, WallTime now);
  // One that is over `max_bytes` throws a Failure that is the caller's fault.
  std::optional<std::string> read_response(const Key& key, WallTime now,
                                           std::size_t max_bytes = SIZE_MAX);
  // The items of all turns up to that one, oldest first. Nothing if it is not there. If an earlier
  // turn is gone, or they pass `max_bytes`, it throws a Failure that is the caller's fault.
  std::optional<std::string> read_history(const Key& key, std::size_t max_bytes, WallTime now);
  // Whether it was there.
  bool erase(const Key& key, WallTime now);

  // Whether a use has failed since the last `put` that worked. This one does not block.
  bool is_failing();
  // Stores a response of nobody's, and deletes it.
  void try_writing(WallTime now);

  // From now on it deletes what has expired, even with no requests.
  void start_sweeping();
  void sweep(WallTime now);

  net::FairPool& threads() { return threads_; }

 private:
  template <class Work>
  auto use_backend(Work work);
  void sweep_and_repeat();

  const Settings settings_;
  const std::unique_ptr<Backend> backend_;
  std::mutex mutex_;
  std::string logged_failure_;
  net::ThreadPool sweeper_{"store", 1};
  net::FairPool threads_{"store", {.threads = 4, .spare_threads = 2}};
};

// For `baton check`. It changes and creates nothing.
Result<> try_store(const Settings& settings);

}  // namespace baton::store
