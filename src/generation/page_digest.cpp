#include "baton/generation/page_digest.h"

#include <memory>

#include <openssl/evp.h>

#include "baton/base/big_endian.h"
#include "baton/base/text.h"

namespace baton::generation {

// SHA256() looks the algorithm up on each call, which takes several times as long as a page does.
Digest sha256(std::string_view first, std::string_view second) {
  static const EVP_MD* const algorithm = EVP_MD_fetch(nullptr, "SHA256", nullptr);
  thread_local std::unique_ptr<EVP_MD_CTX, decltype(&EVP_MD_CTX_free)> context(nullptr,
                                                                               EVP_MD_CTX_free);
  if (!context) context.reset(EVP_MD_CTX_new());
  if (!context || EVP_DigestInit_ex2(context.get(), algorithm, nullptr) == 0)
    throw std::bad_alloc();
  EVP_DigestUpdate(context.get(), first.data(), first.size());
  EVP_DigestUpdate(context.get(), second.data(), second.size());
  Digest digest{};
  EVP_DigestFinal_ex(context.get(), reinterpret_cast<unsigned char*>(digest.data()), nullptr);
  return digest;
}

Digest page_digest(std::span<const TokenId> page, const std::optional<Digest>& before,
                   std::string_view salt) {
  using namespace std::string_view_literals;
  if (!before && salt.empty()) return sha256(bytes_of(page));
  const Digest parent = before ? *before : sha256("sglang-cache-salt-v1\0"sv, salt);
  return sha256({parent.data(), parent.size()}, bytes_of(page));
}

std::vector<Digest> page_digests(std::span<const TokenId> tokens, std::size_t page_tokens,
                                 std::string_view salt) {
  std::vector<Digest> digests;
  std::optional<Digest> last;
  for (; tokens.size() >= page_tokens; tokens = tokens.subspan(page_tokens)) {
    last = page_digest(tokens.first(page_tokens), last, salt);
    digests.push_back(*last);
  }
  return digests;
}

std::uint64_t shorten(const Digest& digest) {
  return *from_big_endian({digest.data(), sizeof(std::uint64_t)});
}

}  // namespace baton::generation
