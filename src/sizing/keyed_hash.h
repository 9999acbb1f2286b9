#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

struct evp_cipher_ctx_st;

namespace baton::sizing {

// AES-128 under a random key that exists only in this object, cut to 64 bits. Equal inputs give
// equal outputs, and without the object nobody can tell which input gave an output.
class KeyedHash {
 public:
  // Each throws a Failure if OpenSSL does.
  KeyedHash();
  std::vector<std::uint64_t> operator()(std::span<const std::uint64_t> values);

 private:
  std::unique_ptr<evp_cipher_ctx_st, void (*)(evp_cipher_ctx_st*)> cipher_;
};

}  // namespace baton::sizing
