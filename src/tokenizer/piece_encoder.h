#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "bpe.h"
#include "huge_pages.h"
#include "piece_sink.h"

namespace baton::tokenizer {

// Turns pieces into ids, through a cache of short pieces. Long ones are cut into fragments first.
class PieceEncoder final : public PieceSink {
 public:
  explicit PieceEncoder(const Bpe& model);

  // The ids of the pieces that follow are appended to `ids`. Those that lie in `text` are faster,
  // since the bytes after them can be read.
  void begin(std::string_view text, std::vector<TokenId>& ids);

 private:
  static constexpr std::size_t kMaxCachedIds = 4;

  // Up to 15 bytes, padded with zeros. The last byte holds their count and kMergesOnly.
  struct Key {
    std::uint64_t low = 0;
    std::uint64_t high = 0;

    // Without a branch, since which entry of a bucket matches is a toss-up.
    bool operator==(const Key& other) const {
      return ((low ^ other.low) | (high ^ other.high)) == 0;
    }
  };
  struct Entry {
    Key key;
    std::array<TokenId, kMaxCachedIds> ids{};  // padded with kNoToken
  };
  // One cache line, with the newer entry first.
  struct alignas(64) Bucket {
    std::array<Entry, 2> entries;
  };
  // A piece or fragment whose bucket is being fetched.
  struct Lookup {
    Key key;
    Bucket* bucket = nullptr;
    std::string_view text;
  };

  void consume(std::span<const std::string_view> pieces) override;
  void enqueue_fragments(std::string_view piece);
  void enqueue(std::string_view text, std::uint64_t flags);
  Key key_of(std::string_view text, std::uint64_t flags) const;
  void drain();
  void encode_missing(const Lookup& lookup);

  const Bpe& model_;
  Table<Bucket> buckets_;
  std::array<Lookup, kBatchSize> queue_;
  std::size_t queued_ = 0;
  std::string_view text_;
  std::vector<TokenId>* ids_ = nullptr;
};

}  // namespace baton::tokenizer
