#include "baton/base/helpers.h"

#include <condition_variable>
#include <memory>
#include <mutex>
#include <utility>

#include "baton/base/budget.h"

namespace baton {
namespace {

constinit thread_local const Helpers* helpers_in_force = nullptr;

// A helper may start after the work is done, and so shares the ownership of this.
class SharedWork {
 public:
  SharedWork(std::size_t count, const std::function<void(std::size_t)>& work)
      : count_(count), work_(work) {}

  // The owner must not unwind while helpers use its memory, so an exception waits for `finish`.
  void keeping_failure(const auto& step) {
    try {
      step();
    } catch (...) {
      next_ = count_;
      const std::scoped_lock lock(mutex_);
      if (!failure_) failure_ = std::current_exception();
    }
  }

  void help(const std::function<bool()>& is_needed_elsewhere) {
    std::unique_lock lock(mutex_);
    ++helping_;
    lock.unlock();
    work_until_failure([&](std::size_t index) {
      const Budget budget({}, "a helper");
      work_(index);
      unpaid_steps_ += budget.steps_spent();
      return !is_needed_elsewhere();
    });
    lock.lock();
    if (--helping_ == 0) all_left_.notify_one();
  }

  void finish() {
    work_until_failure([&](std::size_t index) {
      work_(index);
      Budget::spend(unpaid_steps_.exchange(0));
      return true;
    });
    std::unique_lock lock(mutex_);
    all_left_.wait(lock, [this] { return helping_ == 0; });
    if (failure_) std::rethrow_exception(std::exchange(failure_, nullptr));
    Budget::spend(unpaid_steps_);
  }

 private:
  // `step` says whether to go on.
  void work_until_failure(auto step) {
    keeping_failure([&] {
      for (std::size_t index = next_++; index < count_; index = next_++) {
        if (!step(index)) return;
      }
    });
  }

  const std::size_t count_;
  const std::function<void(std::size_t)>& work_;  // lasts until every number has been done
  std::atomic<std::size_t> next_ = 0;
  std::atomic<std::size_t> unpaid_steps_ = 0;
  std::mutex mutex_;
  std::condition_variable all_left_;
  std::size_t helping_ = 0;
  std::exception_ptr failure_;
};

}  // namespace

Helpers::Helpers(Start start, std::function<bool()> is_needed_elsewhere)
    : start_(std::move(start)),
      is_needed_elsewhere_(std::move(is_needed_elsewhere)),
      outer_(std::exchange(helpers_in_force, this)) {}

Helpers::~Helpers() {
  helpers_in_force = outer_;
}

bool Helpers::are_in_force() {
  return helpers_in_force != nullptr;
}

void Helpers::for_each(std::size_t count, const std::function<void(std::size_t)>& work) {
  // More would mostly wait for memory.
  constexpr std::size_t kMostHelpers = 7;
  const auto shared = std::make_shared<SharedWork>(count, work);
  const std::size_t wanted = are_in_force() ? std::min(count / 2, kMostHelpers) : 0;
  shared->keeping_failure([&] {
    for (std::size_t started = 0; started < wanted; ++started) {
      const auto help = [shared, asks = helpers_in_force->is_needed_elsewhere_] {
        shared->help(asks);
      };
      if (!helpers_in_force->start_(help)) break;
    }
  });
  shared->finish();
}

}  // namespace baton
