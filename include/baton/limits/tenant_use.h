#pragma once

#include <cstdint>
#include <mutex>
#include <optional>
#include <span>

#include "baton/base/clock.h"

namespace baton::limits {

// What a tenant may use on all routers together.
struct Limits {
  std::size_t concurrency = SIZE_MAX;
  std::optional<std::size_t> tokens_per_minute;

  bool operator==(const Limits&) const = default;
};

// What one router tells the others about a tenant's concurrency, in choices.
struct Claim {
  std::size_t running = 0;
  std::size_t waiting = 0;
  std::size_t slots = 0;  // it will run no more than these until it has claimed more

  bool operator==(const Claim&) const = default;
};

// One router's account of a tenant. The limits are passed in, so it outlasts a change to them. It
// admits from what it last heard of the other routers, and never asks. Safe to use from many
// threads.
class TenantUse {
 public:
  // Choices that count as running for as long as this lives.
  class Hold {
   public:
    explicit Hold(TenantUse& use) : use_(use) {}
    Hold(const Hold&) = delete;
    Hold& operator=(const Hold&) = delete;
    ~Hold();

    // If it is false, it holds none, and all count as waiting until the next call.
    [[nodiscard]] bool grow_to(std::size_t size, const Limits& limits);

   private:
    TenantUse& use_;
    std::size_t size_ = 0;
    std::size_t waiting_ = 0;
  };

  struct Report {
    Claim claim;
    double tokens = 0;  // used since the last report that arrived
  };

  // Takes them if any are left. If not, returns how long it will be until some are. That is zero
  // if the tenant has some left, and this router has used its part of them.
  [[nodiscard]] std::optional<Duration> take_tokens(std::size_t count, const Limits& limits,
                                                    TimePoint now);
  // `count` is negative for a refund.
  void add_tokens(double count, const Limits& limits, TimePoint now);
  // Whether the next exchanges with other routers may give this one more.
  bool is_shared() const;

  Report report(const Limits& limits, TimePoint now);
  // The answer to `sent`. `claims` are those of all routers, of which ours is at `position`, and
  // `owed` is the tokens that all have used and that time has not yet made up for. Returns whether
  // slots are changing hands.
  bool learn(const Report& sent, std::span<const Claim> claims, std::size_t position, double owed,
             const Limits& limits, TimePoint now);
  // From now on it hears nothing, and keeps to an equal part of the limits.
  void keep_to_own_share(std::size_t routers, std::size_t position);

 private:
  std::size_t slots(const Limits& limits) const;
  void refill(const Limits& limits, TimePoint now);

  mutable std::mutex mutex_;
  std::size_t routers_ = 1;
  std::size_t position_ = 0;

  std::size_t running_ = 0;
  std::size_t waiting_ = 0;
  std::optional<std::size_t> granted_;  // none while it hears nothing
  std::size_t wanted_ = 0;

  double owed_ = 0;
  double unreported_ = 0;
  TimePoint refilled_;
};

}  // namespace baton::limits
