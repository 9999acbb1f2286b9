#pragma once

#include <atomic>
#include <mutex>
#include <vector>

namespace baton::sizing {

// Passes requests from the I/O threads to one that takes them now and then. Adding one allocates
// nothing and wakes nobody.
template <class Item>
class Inbox {
 public:
  static constexpr std::size_t kMaxItems = 16'384;
  // A request keeps its prompt's hashes alive: 64 MiB of them at this bound, in blocks of 16.
  static constexpr std::size_t kMaxTokens = std::size_t{1} << 27;

  Inbox() { items_.reserve(kMaxItems); }

  void add(Item item, std::size_t prompt_tokens) {
    const std::scoped_lock lock(mutex_);
    if (items_.size() == kMaxItems || tokens_ >= kMaxTokens) {
      ++dropped_;
      return;
    }
    items_.push_back(std::move(item));
    tokens_ += prompt_tokens;
  }

  // For one thread only. Adding goes on while `use` runs.
  template <class Use>
  void take_all(Use use) {
    taken_.clear();
    taken_.reserve(kMaxItems);
    {
      const std::scoped_lock lock(mutex_);
      items_.swap(taken_);
      tokens_ = 0;
    }
    for (Item& item : taken_) use(item);
    taken_.clear();
  }

  std::uint64_t dropped() const { return dropped_; }

 private:
  std::mutex mutex_;
  std::vector<Item> items_;
  std::size_t tokens_ = 0;
  std::vector<Item> taken_;
  std::atomic<std::uint64_t> dropped_ = 0;
};

}  // namespace baton::sizing
