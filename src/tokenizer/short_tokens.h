#pragma once

#include <array>
#include <optional>

#include "huge_pages.h"
#include "short_key.h"
#include "vocabulary.h"

namespace baton::tokenizer {

// Finds a short token in one cache line, which can be fetched ahead. A Vocabulary needs three, one
// after the other.
class ShortTokens {
 public:
  ShortTokens() = default;
  explicit ShortTokens(const TokenStrings& tokens);

  void prefetch(const ShortKey& key) const { __builtin_prefetch(&buckets_[home_of(key)]); }
  std::optional<TokenId> find(const ShortKey& key) const;

 private:
  static constexpr std::uint32_t kBucketSize = 3;

  // A full bucket overflows into the next.
  struct alignas(64) Bucket {
    std::array<ShortKey, kBucketSize> keys;
    std::array<TokenId, kBucketSize> ids{};
    std::uint32_t size = 0;
  };

  std::size_t home_of(const ShortKey& key) const {
    return (key.hash() >> 32) * buckets_.size() >> 32;
  }
  std::size_t next(std::size_t at) const { return at + 1 == buckets_.size() ? 0 : at + 1; }

  Table<Bucket> buckets_;
};

}  // namespace baton::tokenizer
