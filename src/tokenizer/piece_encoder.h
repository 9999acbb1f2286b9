#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "baton/base/text.h"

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

  // Ids are appended to `ids`, the last of them by `settle`.
  void write_to(std::vector<TokenId>& ids) { ids_ = &ids; }
  // Pieces that lie in `text` are faster, since the bytes after them can be read.
  void read_from(std::string_view text);
  // Puts a token after the pieces that have been flushed.
  void append(TokenId id);
  void settle();

 private:
  static constexpr std::size_t kMaxHits = 4096;

  struct Lookup {
    ShortKey key;  // tagged for a fragment
    PieceCache::Bucket* bucket = nullptr;
    std::string_view text;
  };
  struct Miss {
    ShortKey key;
    std::size_t hits_before = 0;
    ByteRange text;        // in missed_text_
    std::size_t word = 0;  // in words_
    bool is_repeat = false;
  };

  void consume(std::span<const std::string_view> pieces) override;
  void enqueue(std::string_view text, const ShortKey& key);
  void enqueue(std::string_view text, Unit unit);
  void enqueue_long(std::string_view piece);
  void probe();
  void add_miss(const Lookup& lookup, std::size_t hits_before);
  void encode_misses();

  const Bpe& model_;
  std::vector<TokenId>* ids_ = nullptr;
  // The addresses from which a whole key's worth of bytes can be read.
  std::uintptr_t padded_begin_ = 0;
  std::size_t padded_size_ = 0;
  PieceCache cache_;

  std::array<Lookup, kBatchSize> queue_;
  std::size_t queued_ = 0;
  std::array<TokenId, kMaxHits> hits_{};
  std::size_t hit_count_ = 0;
  std::vector<Miss> misses_;
  std::string missed_text_;
  WordBatch words_;
};

}  // namespace baton::tokenizer
