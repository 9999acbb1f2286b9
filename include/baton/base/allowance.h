#pragma once

#include <atomic>
#include <cstddef>
#include <memory>
#include <utility>

namespace baton {

// A bound on something that threads take shares of, such as bytes or requests.
class Allowance {
 public:
  // Gives back what it has taken when it goes.
  class Share {
   public:
    explicit Share(Allowance& allowance) : allowance_(allowance) {}
    Share(Share&& other) noexcept
        : allowance_(other.allowance_), size_(std::exchange(other.size_, 0)) {}
    ~Share() { *allowance_.used_ -= size_; }

    // False, with nothing taken, if that would pass the bound.
    [[nodiscard]] bool grow_to(std::size_t size) {
      if (size <= size_) return true;
      std::size_t used = *allowance_.used_;
      do {
        if (used > allowance_.limit_ || size - size_ > allowance_.limit_ - used) return false;
      } while (!allowance_.used_->compare_exchange_weak(used, used + size - size_));
      size_ = size;
      return true;
    }

   private:
    Allowance& allowance_;
    std::size_t size_ = 0;
  };

  explicit Allowance(std::size_t limit) : limit_(limit) {}
  // Another bound on what `earlier` counts.
  Allowance(std::size_t limit, const Allowance& earlier) : limit_(limit), used_(earlier.used_) {}

  std::size_t limit() const { return limit_; }
  std::size_t used() const { return *used_; }

 private:
  const std::size_t limit_;
  std::shared_ptr<std::atomic<std::size_t>> used_ = std::make_shared<std::atomic<std::size_t>>();
};

}  // namespace baton
