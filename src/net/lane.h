#pragma once

#include <atomic>
#include <memory>
#include <optional>
#include <unordered_map>

#include "baton/net/http_server.h"

#include "stream.h"

namespace baton::net {

// One loop's part of a server's connections, and which of them can go when others wait to get in.
struct Lane {
  struct Activity {
    // From when it may be closed to make room. None during a request that has shown a key.
    std::optional<TimePoint> spare_from;
    std::optional<TimePoint> idle_since = Clock::now();  // none during any request
    const HttpExchange* exchange = nullptr;              // during a request
  };

  explicit Lane(EventLoop* event_loop) : loop(*event_loop) {}

  // These run on `loop`.
  Activity& add(const std::shared_ptr<Stream>& stream);
  void close_spare() const;
  void close_idle() const;

  EventLoop& loop;
  std::atomic<std::size_t> load = 0;
  std::unordered_map<std::shared_ptr<Stream>, Activity> streams;
};

}  // namespace baton::net
