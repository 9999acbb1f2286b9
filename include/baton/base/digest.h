#pragma once

#include <array>
#include <concepts>
#include <cstdint>
#include <cstring>
#include <memory>
#include <string_view>

struct evp_cipher_ctx_st;

namespace baton {

// Stands for a text in a comparison. It is the text's AES-GMAC tag, encrypted with AES, under two
// random keys that never leave the process. Two different texts of 16 MiB have one digest with a
// chance of about 2^-108, whoever chose them, and also if they hold other digests.
using KeyedDigest = std::array<std::uint64_t, 2>;

// Makes the digest of a sequence of numbers and texts.
class Digester {
 public:
  Digester();

  void add(std::integral auto number) {
    const auto wide = static_cast<std::uint64_t>(number);
    add_bytes(&wide, sizeof wide);
  }
  // Where a text ends counts too.
  void add(std::string_view text) {
    add(text.size());
    if (!text.empty()) add_bytes(text.data(), text.size());
  }
  void add(const KeyedDigest& digest) { add_bytes(digest.data(), sizeof digest); }

  // Of all that has been added since the last call.
  KeyedDigest finish();
  // How many bytes have been added in all.
  std::size_t bytes() const { return sent_ + buffered_; }

 private:
  void add_bytes(const void* bytes, std::size_t size) {
    if (size > buffer_.size() - buffered_) return flush_and_send(bytes, size);
    std::memcpy(buffer_.data() + buffered_, bytes, size);
    buffered_ += size;
  }
  void flush_and_send(const void* bytes, std::size_t size);
  void send(const void* bytes, std::size_t size);

  using Cipher = std::unique_ptr<evp_cipher_ctx_st, void (*)(evp_cipher_ctx_st*)>;

  Cipher gmac_;
  Cipher aes_;
  // OpenSSL takes as long for a call as for some hundred bytes.
  std::array<char, 4096> buffer_{};
  std::size_t buffered_ = 0;
  std::size_t sent_ = 0;
};

}  // namespace baton
