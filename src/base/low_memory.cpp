#include "baton/base/low_memory.h"

#include <array>
#include <chrono>
#include <new>
#include <string_view>
#include <thread>

#include <pthread.h>

namespace baton {
namespace {

constexpr int kMostWaits = 5000;

constinit thread_local int open_scopes = 0;
constinit thread_local int waits = 0;

// Nothing catches an exception on libzmq's threads.
bool is_on_zmq_thread() {
  std::array<char, 16> name{};
  pthread_getname_np(pthread_self(), name.data(), name.size());
  return std::string_view(name.data()).starts_with("ZMQbg");
}

// `new` tries again when this returns.
void on_failed_allocation() {
  if (!is_on_zmq_thread() && (open_scopes == 0 || ++waits > kMostWaits)) {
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
