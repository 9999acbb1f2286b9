#include "baton/base/ids.h"

#include <random>

#include <fmt/core.h>

namespace baton {

std::uint64_t random_u64() {
  thread_local std::mt19937_64 generator = [] {
    std::random_device device;
    std::seed_seq seed{device(), device(), device(), device()};
    return std::mt19937_64(seed);
  }();
  return generator();
}

std::string random_id() {
  return fmt::format("{:016x}{:016x}", random_u64(), random_u64());
}

}  // namespace baton
