#include "baton/tokenizer/prefix_cache.h"

#include <algorithm>
#include <atomic>
#include <list>
#include <mutex>
#include <utility>

#include <boost/container/small_vector.hpp>
#include <boost/unordered/unordered_flat_map.hpp>

#include "baton/base/budget.h"
#include "baton/base/hash.h"

#include "parallel_encoding.h"
#include "utf8.h"

namespace baton::tokenizer {
namespace {

// Turns are cached in chunks of at least this size, since a lookup for each short turn would cost
// a good part of what it saves.
constexpr std::size_t kMinChunkBytes = 8192;
// The turns after the last such chunk are cached in smaller ones, until they fill another. Without
// that, each would be tokenized again with every turn up to then.
constexpr std::size_t kMinTailChunkBytes = 1024;
// For the nodes and headers around an entry.
constexpr std::size_t kEntryOverhead = 256;

// Chunks are counted off from the start of the prompt, so a longer prompt has those of its prefix.
// Each ends with an added token. They are taken off `rest`.
void take_chunks(Chunk& rest, std::size_t min_bytes, std::vector<Chunk>& chunks) {
  for (std::size_t count = 1; count <= rest.size(); ++count) {
    const Segment& last = rest[count - 1];
    if (last.token == kNoToken || last.text.end < rest[0].text.begin + min_bytes) continue;
    chunks.push_back(rest.first(count));
    rest = rest.subspan(std::exchange(count, 0));
  }
}

// Where a chunk's segments and plain ranges lie.
using Layout = boost::container::small_vector<std::size_t, 40>;

// All that a chunk's ids depend on. Entries are compared in full, so no collision of hashes can
// give one client another's ids.
struct Key {
  std::string_view salt;
  std::string_view text;
  Layout layout;
};

Key key_of(const Prompt& prompt, Chunk chunk, std::string_view salt) {
  ByteRange window = chunk[0].text;
  for (const Segment& segment : chunk) {
    window = {std::min(window.begin, segment.text.begin), std::max(window.end, segment.text.end)};
  }
  Key key{salt, slice(prompt.text, window)};
  Layout& layout = key.layout;
  layout.push_back(window.begin == 0 ? 1 : 0);
  layout.push_back(chunk.size());
  for (const auto& [range, token] : chunk) {
    layout.push_back(range.begin - window.begin);
    layout.push_back(range.end - window.begin);
    layout.push_back(token);
  }
  for (const ByteRange range : overlapping(prompt.plain, window)) {
    layout.push_back(std::max(range.begin, window.begin) - window.begin);
    layout.push_back(std::min(range.end, window.end) - window.begin);
  }
  return key;
}

struct Entry {
  bool has(const Key& key) const {
    return salt == key.salt && std::ranges::equal(layout, key.layout) && text == key.text;
  }

  std::uint64_t hash = 0;
  std::uint64_t serial = 0;  // no other entry ever has it
  std::string salt;
  std::string text;
  std::vector<std::size_t> layout;
  PromptIds::Segment ids;
};

std::size_t bytes_for(const Key& key, const IdSegment& ids) {
  return kEntryOverhead + key.salt.size() + key.text.size() +
         key.layout.size() * sizeof(std::size_t) + IdSegment::bytes_for(ids.size());
}

template <class Range>
std::uint64_t hash_onto(std::uint64_t seed, const Range& values) {
  return hash_bytes(std::as_bytes(std::span(values.data(), values.size())), seed);
}

}  // namespace

// Drops the least recently used entry first. Entries that have been used only once get an eighth of
// the room, so that one-off prompts neither push conversations out nor fill the memory. Nothing is
// compared or copied under the lock.
class PrefixCache::Store {
 public:
  explicit Store(std::size_t max_bytes)
      : max_bytes_(max_bytes), seen_(max_bytes / kMinChunkBytes + 1) {}

  // The seed keeps clients from aiming at each other's slots.
  std::uint64_t hash_of(const Key& key) const {
    return hash_onto(hash_onto(hash_onto(seed_, key.salt), key.layout), key.text);
  }

  // Null if the ids of `key` are not held.
  std::shared_ptr<const Entry> read(const Key& key, std::uint64_t hash) {
    std::unique_lock lock(mutex_);
    std::shared_ptr<const Entry> entry = touch(hash);
    lock.unlock();
    if (!entry || !entry->has(key)) return nullptr;
    reused_bytes_ += key.text.size();
    return entry;
  }

  std::optional<PromptIds> read(const Prefix& prefix) {
    PromptIds ids;
    const std::scoped_lock lock(mutex_);
    for (const auto& [hash, serial] : prefix.chunks) {
      const std::shared_ptr<const Entry> entry = touch(hash);
      if (!entry || entry->serial != serial) return std::nullopt;
      ids.append(entry->ids);
    }
    reused_bytes_ += prefix.text_bytes;
    return ids;
  }

  // Returns the entry's serial, which finds nothing if it was not taken in.
  std::uint64_t write(const Key& key, std::uint64_t hash, PromptIds::Segment ids) {
    const std::uint64_t serial = ++last_serial_;
    const std::size_t bytes = bytes_for(key, *ids);
    if (bytes > max_bytes_) return serial;
    insert(std::make_shared<const Entry>(Entry{hash,
                                               serial,
                                               std::string(key.salt),
                                               std::string(key.text),
                                               {key.layout.begin(), key.layout.end()},
                                               std::move(ids)}),
           bytes);
    return serial;
  }

  Stats stats() const { return {held_bytes_, reused_bytes_}; }

 private:
  struct Slot {
    std::shared_ptr<const Entry> entry;
    std::size_t bytes = 0;
    bool is_repeated = false;
  };
  using Slots = std::list<Slot>;  // the newest first

  void insert(std::shared_ptr<const Entry> entry, std::size_t bytes) {
    const std::uint64_t hash = entry->hash;
    const std::scoped_lock lock(mutex_);
    if (index_.contains(hash)) return;
    const bool is_repeat = std::exchange(seen_[hash % seen_.size()], hash) == hash;
    if (!is_repeat && bytes > max_bytes_ / 8) return;
    while (!is_repeat && !fresh_.empty() && fresh_bytes_ + bytes > max_bytes_ / 8)
      drop_oldest(fresh_);
    while (held_bytes_ + bytes > max_bytes_) drop_oldest(repeated_.empty() ? fresh_ : repeated_);
    // So that nothing throws once the entry is in a list.
    index_.reserve(index_.size() + 1);
    Slots& slots = is_repeat ? repeated_ : fresh_;
    slots.push_front({std::move(entry), bytes, is_repeat});
    index_.emplace(hash, slots.begin());
    held_bytes_ += bytes;
    if (!is_repeat) fresh_bytes_ += bytes;
  }

  void drop_oldest(Slots& slots) {
    const Slot& oldest = slots.back();
    held_bytes_ -= oldest.bytes;
    if (!oldest.is_repeated) fresh_bytes_ -= oldest.bytes;
    index_.erase(oldest.entry->hash);
    slots.pop_back();
  }

  // The caller holds the lock.
  std::shared_ptr<const Entry> touch(std::uint64_t hash) {
    const auto found = index_.find(hash);
    if (found == index_.end()) return nullptr;
    Slot& slot = *found->second;
    repeated_.splice(repeated_.begin(), slot.is_repeated ? repeated_ : fresh_, found->second);
    if (!std::exchange(slot.is_repeated, true)) fresh_bytes_ -= slot.bytes;
    return slot.entry;
  }

  const std::size_t max_bytes_;
  const std::uint64_t seed_ = random_u64();
  std::mutex mutex_;
  Slots fresh_;
  Slots repeated_;
  std::size_t fresh_bytes_ = 0;
  std::vector<std::uint64_t> seen_;  // recent hashes, which outlast their entries
  boost::unordered_flat_map<std::uint64_t, Slots::iterator> index_;
  std::atomic<std::size_t> held_bytes_ = 0;
  std::atomic<std::size_t> reused_bytes_ = 0;
  std::atomic<std::uint64_t> last_serial_ = 0;
};

PrefixCache::PrefixCache(const Tokenizer& tokenizer, std::size_t max_bytes)
    : encoders_(tokenizer.encoders_.get()), store_(std::make_unique<Store>(max_bytes)) {}

PrefixCache::~PrefixCache() = default;

Result<PromptIds> PrefixCache::encode(std::string_view text, std::span<const ByteRange> plain,
                                      std::string_view salt) {
  Begun nothing;
  return catching([&] { return encode_rest(nothing, text, plain, salt, 0); });
}

std::optional<PromptIds> PrefixCache::recall(const Prefix& prefix) {
  return store_->read(prefix);
}

PromptIds PrefixCache::encode_rest(Begun& begun, std::string_view text,
                                   std::span<const ByteRange> plain, std::string_view salt,
                                   std::size_t settled_bytes) {
  const Prompt prompt{text, plain};
  const std::vector<Segment> segments = encoders_->split(prompt, begun.offset);
  std::vector<Chunk> chunks;
  Chunk rest = segments;
  take_chunks(rest, kMinChunkBytes, chunks);
  const std::size_t large_chunks = chunks.size();
  take_chunks(rest, kMinTailChunkBytes, chunks);

  struct Found {
    Prefix::Chunk name;
    PromptIds::Segment ids;
  };
  std::vector<Found> found;
  std::vector<std::pair<Key, std::size_t>> misses;  // with their places in `found`
  std::vector<Chunk> to_encode;
  for (const Chunk chunk : chunks) {
    Key key = key_of(prompt, chunk, salt);
    const std::uint64_t hash = store_->hash_of(key);
    if (const auto entry = store_->read(key, hash)) {
      found.push_back({{hash, entry->serial}, entry->ids});
      continue;
    }
    misses.emplace_back(std::move(key), found.size());
    found.push_back({{hash}});
    to_encode.push_back(chunk);
  }
  to_encode.push_back(rest);

  std::vector<std::vector<TokenId>> encoded = encode_chunks(*encoders_, prompt, to_encode);
  for (std::size_t index = 0; const auto& [key, place] : misses) {
    auto& [name, ids] = found[place];
    ids = std::make_shared<const IdSegment>(std::move(encoded[index++]));
    name.serial = store_->write(key, name.hash, ids);
  }
  PromptIds ids = begun.ids;
  for (const Found& chunk : found) ids.append(chunk.ids);
  ids.append(std::move(encoded.back()));
  Budget::take_memory(ids.size(), sizeof(TokenId));

  const std::optional<std::size_t> lookahead = encoders_->pipeline().raw_tokens.lookahead();
  for (std::size_t index = 0; lookahead && index < large_chunks; ++index) {
    if (&chunks[index].back() == &segments.back()) break;
    const std::size_t end = std::next(&chunks[index].back())->text.begin;
    if (end + *lookahead > settled_bytes) break;
    begun.prefix.chunks.push_back(found[index].name);
    begun.prefix.text_bytes += end - std::exchange(begun.offset, end);
    begun.ids.append(found[index].ids);
  }
  return ids;
}

PrefixCache::Stats PrefixCache::stats() const {
  return store_->stats();
}

}  // namespace baton::tokenizer
