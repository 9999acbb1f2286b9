#include "sha256.h"

#include <openssl/sha.h>

#include "baton/base/big_endian.h"

namespace baton::worker {

Digest sha256(std::string_view first, std::string_view second) {
  const std::string input = std::string(first).append(second);
  Digest digest{};
  SHA256(reinterpret_cast<const unsigned char*>(input.data()), input.size(),
         reinterpret_cast<unsigned char*>(digest.data()));
  return digest;
}

std::uint64_t shorten(const Digest& digest) {
  return *from_big_endian({digest.data(), sizeof(std::uint64_t)});
}

}  // namespace baton::worker
