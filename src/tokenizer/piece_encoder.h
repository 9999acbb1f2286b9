#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "bpe.h"
#include "merging.h"
#include "piece_cache.h"
#include "piece_sink.h"

namespace baton::tokenizer {

// Turns pieces into ids. Most of that time would go to waiting for memory, so pieces pass three
// stages in batches, each of which fetches for the next: enqueue, probe the cache, settle misses.
class PieceEncoder final : public PieceSink {
 public:
  explicit PieceEncoder(const Bpe& model) : model_(model) {}

  // The ids of the pieces that follow are appended to `ids`. Those that lie in `text` are faster,
  // since the bytes after them can be read.
  void begin(std::string_view text, std::vector<TokenId>& ids);

 private:
  static constexpr std::size_t kQueueSize = 128;

  struct Lookup {
    ShortKey key;  // tagged for a fragment
    PieceCache::Bucket* bucket = nullptr;
    std::string_view text;
  };
  struct Miss {
    Lookup lookup;
    std::size_t hits_before;
    std::size_t word = 0;  // its place in words_
    bool is_repeat = false;
  };

  void consume(std::span<const std::string_view> pieces) override;
  void enqueue_long(std::string_view piece);
  Lookup start_lookup(std::string_view text, Unit unit);
  void enqueue(std::string_view text, Unit unit);
  void probe();
  void encode_misses();
  void settle();

  const Bpe& model_;
  // The addresses from which a whole key's worth of bytes can be read.
  std::uintptr_t padded_begin_ = 0;
  std::size_t padded_size_ = 0;
  std::vector<TokenId>* ids_ = nullptr;
  PieceCache cache_;

  std::array<Lookup, kQueueSize> queue_;
  std::size_t queued_ = 0;
  std::array<TokenId, kBatchSize * PieceCache::kMaxIds> hits_{};
  std::size_t hit_count_ = 0;
  std::vector<Miss> misses_;
  WordBatch words_;
};

}  // namespace baton::tokenizer
