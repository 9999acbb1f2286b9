#include "page_budget.h"

#include <algorithm>
#include <vector>

namespace baton::worker {

PageBudget::Claim::Claim(PageBudget& budget, std::size_t limit)
    : budget_(budget), account_(budget.accounts_.insert(budget.accounts_.end(), {0, limit})) {
  budget_.largest_limit_ = std::max(budget_.largest_limit_, limit);
}

PageBudget::Claim::~Claim() {
  budget_.free_ += account_->held;
  budget_.accounts_.erase(account_);
}

bool PageBudget::Claim::grow_to(std::size_t pages) {
  if (pages <= account_->held) return true;
  const std::size_t extra = pages - account_->held;
  if (extra > budget_.free_) return false;

  account_->held += extra;
  budget_.free_ -= extra;
  if (budget_.all_can_finish()) return true;
  account_->held -= extra;
  budget_.free_ += extra;
  return false;
}

bool PageBudget::all_can_finish() const {
  if (free_ >= largest_limit_) return true;
  std::vector<Account> by_need(accounts_.begin(), accounts_.end());
  std::ranges::sort(by_need, {}, &Account::need);
  std::size_t available = free_;
  for (const Account& account : by_need) {
    if (account.need() > available) return false;
    available += account.held;
  }
  return true;
}

}  // namespace baton::worker
