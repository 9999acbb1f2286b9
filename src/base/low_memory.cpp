#include "baton/base/low_memory.h"

#include <chrono>
#include <new>
#include <thread>

namespace baton {
namespace {

constexpr int kMostWaits = 5000;

constinit thread_local int open_scopes = 0;
constinit thread_local int waits = 0;

// `new` tries again when this returns.
void on_failed_allocation() {
  if (open_scopes == 0 || ++waits > kMostWaits) {
    waits = 0;
    throw std::bad_alloc();
  }
  std::this_thread::sleep_for(std::chrono::milliseconds(1));
}

}  // namespace

WaitForMemory::WaitForMemory() {
  [[maybe_unused]] static const auto earlier = std::set_new_handler(on_failed_allocation);
  if (open_scopes++ == 0) waits = 0;
}

WaitForMemory::~WaitForMemory() {
  --open_scopes;
}

}  // namespace baton
