#include "page_memory.h"

#include <sys/mman.h>

#include "baton/base/error.h"

namespace baton::worker {

PageMemory::PageMemory(kv::Pool pool) : pool_(std::move(pool)) {
  for (const kv::Component& component : pool_.components)
    bytes_ += component.page_bytes * pool_.page_count;
  void* mapped = mmap(nullptr, bytes_, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapped == MAP_FAILED) {
    throw_invalid("cannot get {} MiB for the page pool; lower --capacity-tokens", bytes_ >> 20);
  }
  auto* next = static_cast<std::byte*>(mapped);
  for (kv::Component& component : pool_.components) {
    component.base = std::exchange(next, next + component.page_bytes * pool_.page_count);
  }
}

PageMemory::~PageMemory() {
  munmap(pool_.components.front().base, bytes_);
}

}  // namespace baton::worker
