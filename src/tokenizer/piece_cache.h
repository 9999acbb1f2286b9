#pragma once

#include <array>
#include <span>

#include "huge_pages.h"
#include "short_key.h"
#include "vocabulary.h"

namespace baton::tokenizer {

// The ids of recent short pieces, in 2 MiB.
class PieceCache {
 public:
  static constexpr std::size_t kMaxIds = 4;

  struct Entry {
    std::size_t count() const { return ids.back() < 0 ? ~ids.back() : kMaxIds; }

    ShortKey key;
    std::array<TokenId, kMaxIds> ids{};  // if there are fewer, the last is their count inverted
  };

  // One cache line.
  class alignas(64) Bucket {
   public:
    // The only entry that can have `key`.
    const Entry& candidate(const ShortKey& key) const {
      return entries_[entries_[1].key == key ? 1 : 0];
    }

    // Drops the older entry.
    void insert(const ShortKey& key, std::span<const TokenId> ids) {
      if (ids.size() > kMaxIds) return;
      auto& [newer, older] = entries_;
      older = newer;
      newer.key = key;
      newer.ids.back() = ~static_cast<TokenId>(ids.size());
      for (std::size_t i = 0; i < ids.size(); ++i) newer.ids[i] = ids[i];
    }

   private:
    std::array<Entry, 2> entries_;
  };

  Bucket& bucket_of(const ShortKey& key) { return buckets_[key.hash() >> (64 - kIndexBits)]; }

 private:
  static constexpr int kIndexBits = 15;

  Table<Bucket> buckets_ = Table<Bucket>(1 << kIndexBits);
};

}  // namespace baton::tokenizer
