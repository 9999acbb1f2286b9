#include "piece_encoder.h"

#include <cstring>
#include <utility>

#include "utf8.h"

namespace baton::tokenizer {
namespace {

constexpr std::size_t kMaxMisses = 192;
constexpr std::size_t kMaxRunBytes = 64;
constexpr std::size_t kMaxKeptTextBytes = 1 << 16;

}  // namespace

void PieceEncoder::read_from(std::string_view text) {
  padded_begin_ = reinterpret_cast<std::uintptr_t>(text.data());
  padded_size_ = text.size() - std::min(text.size(), ShortKey::kSize);
}

void PieceEncoder::append(TokenId id) {
  if (hit_count_ == hits_.size()) settle();
  hits_[hit_count_++] = id;
}

inline void PieceEncoder::enqueue(std::string_view text, const ShortKey& key) {
  if (queued_ == queue_.size()) probe();
  PieceCache::Bucket* const bucket = &cache_.bucket_of(key);
  __builtin_prefetch(bucket);
  queue_[queued_++] = {key, bucket, text};
}

inline void PieceEncoder::enqueue(std::string_view text, Unit unit) {
  const bool is_padded =
      reinterpret_cast<std::uintptr_t>(text.data()) - padded_begin_ < padded_size_;
  const ShortKey key = is_padded ? ShortKey::from_padded(text) : ShortKey(text);
  enqueue(text, unit == Unit::fragment ? key.tagged(true) : key);
}

void PieceEncoder::consume(std::span<const std::string_view> pieces) {
  for (const std::string_view piece : pieces) {
    if (ShortKey::fits(piece)) [[likely]] {
      enqueue(piece, Unit::piece);
    } else {
      enqueue_long(piece);
    }
  }
  probe();
}

void PieceEncoder::enqueue_long(std::string_view piece) {
  // Indentation is the usual long piece, and is a token or two.
  if (piece.size() <= kMaxRunBytes && piece.substr(1) == piece.substr(0, piece.size() - 1))
    return enqueue(piece, ShortKey::of_run(piece[0], piece.size()));
  if (model_.ignores_merges() || piece.ends_with(' ')) {
    if (const auto id = model_.find_token(piece, ShortKey(piece), Unit::piece)) {
      probe();
      return append(*id);
    }
  }
  // Without `ignore_merges` a fragment encodes like a piece, and they can share cache entries.
  const Unit unit = model_.ignores_merges() ? Unit::fragment : Unit::piece;
  while (!piece.empty()) {
    std::array<std::size_t, 64> ends;
    std::size_t begin = 0;
    for (const std::size_t end : std::span(ends).first(model_.junctions().find_cuts(piece, ends))) {
      enqueue(piece.substr(begin, end - begin), unit);
      begin = end;
    }
    piece.remove_prefix(begin);
  }
}

void PieceEncoder::probe() {
  if (misses_.size() >= kMaxMisses || hit_count_ + queued_ * PieceCache::kMaxIds > hits_.size()) {
    settle();
  }
  std::size_t count = hit_count_;
  for (const Lookup& lookup : std::span(queue_).first(queued_)) {
    const PieceCache::Entry& entry = lookup.bucket->candidate(lookup.key);
    if (entry.key == lookup.key) [[likely]] {
      const std::size_t id_count = entry.count();
      std::memcpy(&hits_[count], entry.ids.data(), sizeof entry.ids);
      count += id_count;
    } else {
      add_miss(lookup, count);
    }
  }
  hit_count_ = count;
  queued_ = 0;
}

void PieceEncoder::add_miss(const Lookup& lookup, std::size_t hits_before) {
  model_.prefetch(lookup.key.tagged(false));
  const std::size_t begin = missed_text_.size();
  missed_text_ += lookup.text;
  misses_.push_back({lookup.key, hits_before, {begin, missed_text_.size()}});
}

void PieceEncoder::encode_misses() {
  // A new word tends to come several times in a row, before the cache can learn it.
  std::array<const Miss*, 256> recent{};
  for (Miss& miss : misses_) {
    const ShortKey& key = miss.key;
    const std::string_view text = slice(missed_text_, miss.text);
    const Miss*& twin = recent[key.hash() >> 56];
    miss.is_repeat = twin != nullptr && twin->key == key && slice(missed_text_, twin->text) == text;
    miss.word = miss.is_repeat ? twin->word : words_.size();
    twin = &miss;
    if (miss.is_repeat) continue;
    const Unit unit = key.is_tagged() ? Unit::fragment : Unit::piece;
    if (const auto id = model_.find_token(text, key.tagged(false), unit)) {
      words_.symbols().push_back(*id);
    } else {
      model_.append_symbols(text, words_.symbols());
    }
    words_.end_word();
  }
  words_.merge(model_.merges());
}

void PieceEncoder::settle() {
  if (!misses_.empty()) encode_misses();
  const TokenId* hits = hits_.data();
  const auto append_hits = [&](std::size_t count) {
    ids_->insert(ids_->end(), hits, std::as_const(hits_).data() + count);
    hits = hits_.data() + count;
  };
  for (const Miss& miss : misses_) {
    const std::span<const TokenId> ids = words_[miss.word];
    append_hits(miss.hits_before);
    for (const TokenId id : ids) ids_->push_back(id);
    if (!miss.is_repeat && miss.key.identifies_text())
      cache_.bucket_of(miss.key).insert(miss.key, ids);
  }
  append_hits(hit_count_);
  hit_count_ = 0;
  misses_.clear();
  missed_text_.clear();
  if (missed_text_.capacity() > kMaxKeptTextBytes) missed_text_.shrink_to_fit();
  words_.clear();
}

}  // namespace baton::tokenizer
