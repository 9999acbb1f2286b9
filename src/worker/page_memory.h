#pragma once

#include "baton/transfer/pool.h"

namespace baton::worker {

// The memory behind a pool. The system provides a page only when it is first written.
class PageMemory {
 public:
  // Fills in each component's base. Throws a Failure if the memory cannot be had.
  explicit PageMemory(kv::Pool pool);
  PageMemory(const PageMemory&) = delete;
  PageMemory& operator=(const PageMemory&) = delete;
  ~PageMemory();

  const kv::Pool& pool() const { return pool_; }

 private:
  kv::Pool pool_;
  std::size_t bytes_ = 0;
};

}  // namespace baton::worker
