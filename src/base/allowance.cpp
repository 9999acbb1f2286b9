#include "baton/base/allowance.h"

namespace baton {

Allowance::Hold::~Hold() {
  if (size_ == 0) return;
  Use& use = allowance_.use_;
  const std::scoped_lock lock(use.mutex);
  use.total -= size_;
  use.by_tenant.find(tenant_.id)->second -= size_;
}

bool Allowance::Hold::grow_to(std::size_t size, bool is_bulk) {
  if (size <= size_) return true;
  Use& use = allowance_.use_;
  const FairLimit& bound = allowance_.bound_;
  const std::scoped_lock lock(use.mutex);
  std::size_t& held = use.by_tenant[tenant_.id];
  // With nobody else there, it may have the reserves too, or a large claim could never be met.
  const std::size_t ceiling =
      use.total == size_ ? bound.limit : bound.ceiling(tenant_, held, is_bulk);
  const std::size_t more = size - size_;
  if (use.total > ceiling || more > ceiling - use.total) return false;
  use.total += more;
  held += more;
  size_ = size;
  return true;
}

std::size_t Allowance::used() const {
  const std::scoped_lock lock(use_.mutex);
  return use_.total;
}

}  // namespace baton
