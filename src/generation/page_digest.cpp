#include "baton/generation/page_digest.h"

#include <openssl/sha.h>

#include "baton/base/big_endian.h"
#include "baton/base/text.h"

namespace baton::generation {

Digest sha256(std::string_view first, std::string_view second) {
  const std::string input = std::string(first).append(second);
  Digest digest{};
  SHA256(reinterpret_cast<const unsigned char*>(input.data()), input.size(),
         reinterpret_cast<unsigned char*>(digest.data()));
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
