#include "short_tokens.h"

namespace baton::tokenizer {

// Half full, so that few buckets overflow.
ShortTokens::ShortTokens(const TokenStrings& tokens)
    : buckets_(tokens.size() * 2 / kBucketSize + 1) {
  for (TokenId id = 0; id < tokens.size(); ++id) {
    if (tokens[id].empty() || !ShortKey::fits(tokens[id])) continue;
    const ShortKey key(tokens[id]);
    std::size_t at = home_of(key);
    while (buckets_[at].size == kBucketSize) at = next(at);
    Bucket& bucket = buckets_[at];
    bucket.keys[bucket.size] = key;
    bucket.ids[bucket.size++] = id;
  }
}

std::optional<TokenId> ShortTokens::find(const ShortKey& key) const {
  for (std::size_t at = home_of(key);; at = next(at)) {
    const Bucket& bucket = buckets_[at];
    TokenId id = kNoToken;
    for (std::uint32_t i = 0; i < kBucketSize; ++i) id = bucket.keys[i] == key ? bucket.ids[i] : id;
    if (id != kNoToken) return id;
    if (bucket.size < kBucketSize) return std::nullopt;
  }
}

}  // namespace baton::tokenizer
