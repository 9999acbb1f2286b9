#include "baton/base/ids.h"

#include <array>
#include <random>
#include <stdexcept>

#include <fmt/core.h>
#include <openssl/rand.h>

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

std::string secret_id() {
  std::array<std::uint64_t, 2> words{};
  if (RAND_bytes(reinterpret_cast<unsigned char*>(words.data()), sizeof words) != 1)
    throw std::runtime_error("the system gives no random bytes");
  return fmt::format("{:016x}{:016x}", words[0], words[1]);
}

}  // namespace baton
