#include "piece_encoder.h"

#include <algorithm>
#include <bit>
#include <cstring>

namespace baton::tokenizer {
namespace {

static_assert(std::endian::native == std::endian::little, "keys are masked as little-endian words");

constexpr int kBucketBits = 15;  // 2 MiB
constexpr std::size_t kKeySize = 16;
constexpr int kSizeShift = 56;
// Marks a fragment of a model with `ignore_merges`, whose ids may differ from an equal piece's.
constexpr std::uint64_t kMergesOnly = 1ULL << 63;

// By size, the bits of a key that hold text.
constexpr auto kTextMasks = [] {
  std::array<std::array<std::uint64_t, 2>, kKeySize + 1> masks{};
  for (std::size_t size = 0; size < kKeySize; ++size) {
    for (std::size_t at = 0; at < size; ++at) masks[size][at / 8] |= 0xffULL << (at % 8 * 8);
  }
  return masks;
}();

}  // namespace

PieceEncoder::PieceEncoder(const Bpe& model) : model_(model), buckets_(1 << kBucketBits) {}

void PieceEncoder::begin(std::string_view text, std::vector<TokenId>& ids) {
  text_ = text;
  ids_ = &ids;
}

// A text too long for a key gets one that is never stored.
inline PieceEncoder::Key PieceEncoder::key_of(std::string_view text, std::uint64_t flags) const {
  const std::size_t size = std::min(text.size(), kKeySize);
  const std::uintptr_t offset = reinterpret_cast<std::uintptr_t>(text.data()) -
                                reinterpret_cast<std::uintptr_t>(text_.data());
  std::array<char, kKeySize> padded;
  const char* bytes = text.data();
  if (offset >= text_.size() || text_.size() - offset < kKeySize) [[unlikely]] {
    padded = {};
    text.copy(padded.data(), size);
    bytes = padded.data();
  }
  std::array<std::uint64_t, 2> words{};
  std::memcpy(words.data(), bytes, kKeySize);
  return {words[0] & kTextMasks[size][0],
          (words[1] & kTextMasks[size][1]) | size << kSizeShift | flags};
}

inline void PieceEncoder::enqueue(std::string_view text, std::uint64_t flags) {
  if (queued_ == queue_.size()) drain();
  const Key key = key_of(text, flags);
  const std::uint64_t hash = (key.low ^ std::rotl(key.high, 29)) * 0x9e3779b97f4a7c15;
  Bucket* const bucket = &buckets_[hash >> (64 - kBucketBits)];
  __builtin_prefetch(bucket);
  queue_[queued_++] = {key, bucket, text};
}

void PieceEncoder::consume(std::span<const std::string_view> pieces) {
  for (const std::string_view piece : pieces) {
    if (piece.size() < kKeySize) [[likely]] {
      enqueue(piece, 0);
    } else {
      enqueue_fragments(piece);
    }
  }
  drain();
}

void PieceEncoder::enqueue_fragments(std::string_view piece) {
  if (model_.ignores_merges() && model_.find_whole(piece)) return enqueue(piece, 0);
  const std::uint64_t flags = model_.ignores_merges() ? kMergesOnly : 0;
  while (!piece.empty()) {
    std::array<std::size_t, 64> ends;
    std::size_t begin = 0;
    for (const std::size_t end : std::span(ends).first(model_.junctions().find_cuts(piece, ends))) {
      enqueue(piece.substr(begin, end - begin), flags);
      begin = end;
    }
    piece.remove_prefix(begin);
  }
}

void PieceEncoder::drain() {
  // Hits gather here, so that each can copy all of its entry's ids without a check for room.
  std::array<TokenId, kBatchSize * kMaxCachedIds> hits;
  TokenId* end = hits.data();
  for (const Lookup& lookup : std::span(queue_).first(queued_)) {
    const auto& entries = lookup.bucket->entries;
    const Entry& entry = entries[entries[1].key == lookup.key ? 1 : 0];
    if (entry.key == lookup.key) [[likely]] {
      std::memcpy(end, entry.ids.data(), sizeof entry.ids);
      for (const TokenId id : entry.ids) end += id == kNoToken ? 0 : 1;
    } else {
      ids_->insert(ids_->end(), hits.data(), end);
      end = hits.data();
      encode_missing(lookup);
    }
  }
  ids_->insert(ids_->end(), hits.data(), end);
  queued_ = 0;
}

void PieceEncoder::encode_missing(const Lookup& lookup) {
  const std::size_t start = ids_->size();
  const bool merges_only = (lookup.key.high & kMergesOnly) != 0;
  if (const auto id =
          merges_only ? model_.find_merged(lookup.text) : model_.find_whole(lookup.text)) {
    ids_->push_back(*id);
  } else {
    model_.merge(lookup.text, *ids_);
  }

  const auto ids = std::span(*ids_).subspan(start);
  if (lookup.text.size() >= kKeySize || ids.size() > kMaxCachedIds) return;
  auto& [newer, older] = lookup.bucket->entries;
  older = newer;
  newer.key = lookup.key;
  for (std::size_t i = 0; i < kMaxCachedIds; ++i) newer.ids[i] = i < ids.size() ? ids[i] : kNoToken;
}

}  // namespace baton::tokenizer
