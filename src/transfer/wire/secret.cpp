#include "wire/secret.h"

#include <openssl/crypto.h>
#include <openssl/hmac.h>
#include <openssl/sha.h>
#include <sys/random.h>

#include "baton/transfer/error.h"

#include "descriptor.h"

namespace baton::kv {
namespace {

void fill_randomly(void* bytes, std::size_t count) {
  if (getentropy(bytes, count) != 0) throw_system_error("getentropy");
}

}  // namespace

std::string random_bytes(std::size_t count) {
  std::string bytes(count, '\0');
  fill_randomly(bytes.data(), count);
  return bytes;
}

std::uint64_t random_number() {
  std::uint64_t number = 0;
  fill_randomly(&number, sizeof number);
  return number;
}

std::string sign(std::string_view key, std::string_view text) {
  std::string signature(SHA256_DIGEST_LENGTH, '\0');
  if (HMAC(EVP_sha256(), key.data(), static_cast<int>(key.size()),
           reinterpret_cast<const unsigned char*>(text.data()), text.size(),
           reinterpret_cast<unsigned char*>(signature.data()), nullptr) == nullptr) {
    throw TransferError("OpenSSL cannot compute HMAC-SHA-256");
  }
  return signature;
}

bool same_signature(std::string_view first, std::string_view second) {
  return first.size() == second.size() &&
         CRYPTO_memcmp(first.data(), second.data(), first.size()) == 0;
}

}  // namespace baton::kv
