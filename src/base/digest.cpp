#include "baton/base/digest.h"

#include <algorithm>
#include <climits>
#include <utility>

#include <openssl/evp.h>
#include <openssl/rand.h>

#include "baton/base/budget.h"

namespace baton {
namespace {

// Equal texts must give equal digests, so it never changes.
constexpr std::array<unsigned char, 12> kDigestNonce{};

void require_openssl(bool has_worked) {
  if (!has_worked) throw Failure({ErrorKind::internal, "OpenSSL cannot compute AES-GMAC"});
}

const unsigned char* digest_key() {
  static const auto key = [] {
    std::array<unsigned char, 16> bytes{};
    require_openssl(RAND_priv_bytes(bytes.data(), bytes.size()) == 1);
    return bytes;
  }();
  return key.data();
}

// Looking it up takes OpenSSL as long as a digest of 100 KB.
const EVP_CIPHER* digest_cipher() {
  static const EVP_CIPHER* const cipher = EVP_CIPHER_fetch(nullptr, "AES-128-GCM", nullptr);
  return cipher;
}

}  // namespace

Digester::Digester() : cipher_(EVP_CIPHER_CTX_new(), EVP_CIPHER_CTX_free) {
  require_openssl(cipher_ && EVP_EncryptInit_ex(cipher_.get(), digest_cipher(), nullptr,
                                                digest_key(), kDigestNonce.data()) == 1);
}

KeyedDigest Digester::finish() {
  flush_and_send(nullptr, 0);
  KeyedDigest digest{};
  int written = 0;
  require_openssl(
      EVP_EncryptFinal_ex(cipher_.get(), nullptr, &written) == 1 &&
      EVP_CIPHER_CTX_ctrl(cipher_.get(), EVP_CTRL_GCM_GET_TAG, sizeof digest, digest.data()) == 1 &&
      EVP_EncryptInit_ex(cipher_.get(), nullptr, nullptr, nullptr, kDigestNonce.data()) == 1);
  return digest;
}

void Digester::flush_and_send(const void* bytes, std::size_t size) {
  send(buffer_.data(), std::exchange(buffered_, 0));
  send(bytes, size);
}

void Digester::send(const void* bytes, std::size_t size) {
  Budget::spend_on_bytes(size);
  sent_ += size;
  for (const auto* next = static_cast<const unsigned char*>(bytes); size > 0;) {
    const int part = static_cast<int>(std::min<std::size_t>(size, INT_MAX));
    int taken = 0;
    require_openssl(EVP_EncryptUpdate(cipher_.get(), nullptr, &taken, next, part) == 1);
    next += part;
    size -= part;
  }
}

}  // namespace baton
