#pragma once

#include <cstddef>
#include <list>

namespace baton::worker {

// Lets requests take pages as they grow, but only while all of them can still finish in some order
// (the banker's algorithm). Under pressure a request pauses. None is ever evicted and recomputed,
// and none has to reserve its whole output in advance.
//
// A shared page counts once for each user, since an engine may hold a copy for each.
class PageBudget {
 private:
  struct Account {
    std::size_t held;
    std::size_t limit;

    std::size_t need() const { return limit - held; }
  };

 public:
  class Claim {
   public:
    // `limit` is the most that it will ever hold, and at most the whole budget.
    Claim(PageBudget& budget, std::size_t limit);
    Claim(const Claim&) = delete;
    Claim& operator=(const Claim&) = delete;
    ~Claim();

    // Whether it now holds that many.
    bool grow_to(std::size_t pages);

   private:
    PageBudget& budget_;
    std::list<Account>::iterator account_;
  };

  explicit PageBudget(std::size_t pages) : free_(pages) {}

 private:
  bool all_can_finish() const;

  std::list<Account> accounts_;
  std::size_t free_;
  std::size_t largest_limit_ = 0;
};

}  // namespace baton::worker
