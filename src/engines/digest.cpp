#include "digest.h"

#include <array>

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <openssl/hmac.h>
#include <openssl/sha.h>

namespace baton::engines {
namespace {

using Digest = std::array<unsigned char, SHA256_DIGEST_LENGTH>;

const unsigned char* as_unsigned(std::string_view text) {
  return reinterpret_cast<const unsigned char*>(text.data());
}

std::string to_hex(const Digest& digest) {
  return fmt::format("{:02x}", fmt::join(digest, ""));
}

}  // namespace

std::string sha256_hex(std::string_view text) {
  Digest digest{};
  SHA256(as_unsigned(text), text.size(), digest.data());
  return to_hex(digest);
}

std::string hmac_sha256_hex(std::string_view key, std::string_view text) {
  Digest digest{};
  HMAC(EVP_sha256(), key.data(), static_cast<int>(key.size()), as_unsigned(text), text.size(),
       digest.data(), nullptr);
  return to_hex(digest);
}

}  // namespace baton::engines
