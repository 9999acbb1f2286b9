#pragma once

#include <cstddef>
#include <map>
#include <mutex>
#include <utility>

#include "baton/base/fair_share.h"

namespace baton {

// A bound on something that threads take parts of, such as bytes or requests.
class Allowance {
 public:
  // Gives back what it has taken when it goes.
  class Hold {
   public:
    explicit Hold(Allowance& allowance, const TenantShare& tenant = {})
        : allowance_(allowance), tenant_(tenant) {}
    Hold(const Hold&) = delete;
    Hold& operator=(const Hold&) = delete;
    ~Hold();

    // False, with nothing taken, if that would pass the bound.
    [[nodiscard]] bool grow_to(std::size_t size, bool is_bulk = false);
    std::size_t size() const { return size_; }

   private:
    Allowance& allowance_;
    TenantShare tenant_;
    std::size_t size_ = 0;
  };

  explicit Allowance(FairLimit bound) : bound_(bound) {}

  std::size_t limit() const { return bound_.limit; }
  std::size_t used() const;

 private:
  struct Use {
    mutable std::mutex mutex;
    std::size_t total = 0;
    std::map<std::uint64_t, std::size_t> by_tenant;
  };

  const FairLimit bound_;
  Use use_;
};

}  // namespace baton
