#include "keyed_hash.h"

#include <array>

#include <openssl/evp.h>
#include <openssl/rand.h>

#include "baton/base/error.h"

namespace baton::sizing {

KeyedHash::KeyedHash() : cipher_(EVP_CIPHER_CTX_new(), EVP_CIPHER_CTX_free) {
  std::array<unsigned char, 16> key{};
  const bool is_ready =
      cipher_ && RAND_priv_bytes(key.data(), key.size()) == 1 &&
      EVP_EncryptInit_ex(cipher_.get(), EVP_aes_128_ecb(), nullptr, key.data(), nullptr) == 1;
  OPENSSL_cleanse(key.data(), key.size());
  if (!is_ready) throw Failure({ErrorKind::internal, "OpenSSL cannot make a random AES key"});
}

std::vector<std::uint64_t> KeyedHash::operator()(std::span<const std::uint64_t> values) {
  if (values.empty()) return {};
  // Each value fills the first half of a cipher block.
  std::vector<std::uint64_t> words(2 * values.size());
  for (std::size_t i = 0; i < values.size(); ++i) words[2 * i] = values[i];
  auto* const bytes = reinterpret_cast<unsigned char*>(words.data());
  const auto size = static_cast<int>(std::span(words).size_bytes());
  int done = 0;
  if (EVP_EncryptUpdate(cipher_.get(), bytes, &done, bytes, size) != 1 || done != size)
    throw Failure({ErrorKind::internal, "OpenSSL cannot run AES"});
  for (std::size_t i = 0; i < values.size(); ++i) words[i] = words[2 * i];
  words.resize(values.size());
  return words;
}

}  // namespace baton::sizing
