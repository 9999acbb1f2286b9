#include "baton/base/digest.h"

#include <algorithm>
#include <bit>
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

// Kept for good, since looking a cipher up takes OpenSSL as long as a digest of 100 KB.
struct KeyedCipher {
  explicit KeyedCipher(const char* name) : cipher(EVP_CIPHER_fetch(nullptr, name, nullptr)) {
    require_openssl(cipher != nullptr && RAND_priv_bytes(key.data(), sizeof key) == 1);
  }

  void start(EVP_CIPHER_CTX* context) const {
    require_openssl(context != nullptr && EVP_EncryptInit_ex(context, cipher, nullptr, key.data(),
                                                             kDigestNonce.data()) == 1);
  }

  const EVP_CIPHER* cipher;
  std::array<unsigned char, 16> key{};
};

}  // namespace

Digester::Digester()
    : gmac_(EVP_CIPHER_CTX_new(), EVP_CIPHER_CTX_free),
      aes_(EVP_CIPHER_CTX_new(), EVP_CIPHER_CTX_free) {
  static const KeyedCipher gmac("AES-128-GCM");
  static const KeyedCipher aes("AES-128-ECB");
  gmac.start(gmac_.get());
  aes.start(aes_.get());
}

KeyedDigest Digester::finish() {
  flush_and_send(nullptr, 0);
  std::array<unsigned char, sizeof(KeyedDigest)> tag{};
  int written = 0;
  require_openssl(
      EVP_EncryptFinal_ex(gmac_.get(), nullptr, &written) == 1 &&
      EVP_CIPHER_CTX_ctrl(gmac_.get(), EVP_CTRL_GCM_GET_TAG, tag.size(), tag.data()) == 1 &&
      EVP_EncryptInit_ex(gmac_.get(), nullptr, nullptr, nullptr, kDigestNonce.data()) == 1);
  // A tag is linear in its text. In a digest of two bare tags, a change to one text could cancel a
  // change to the other, whatever the key.
  require_openssl(EVP_EncryptUpdate(aes_.get(), tag.data(), &written, tag.data(), tag.size()) ==
                      1 &&
                  written == std::ssize(tag));
  return std::bit_cast<KeyedDigest>(tag);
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
    require_openssl(EVP_EncryptUpdate(gmac_.get(), nullptr, &taken, next, part) == 1);
    next += part;
    size -= part;
  }
}

}  // namespace baton
