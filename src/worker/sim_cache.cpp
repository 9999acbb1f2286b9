#include "sim_cache.h"

#include <algorithm>

#include "mix.h"

namespace baton::worker {
namespace {

std::vector<std::uint32_t> pattern_of(const kv::Plane& plane, const kv::Shard& shard) {
  std::uint64_t identity = plane.layer;
  for (const char letter : plane.name) identity = mix(identity, letter);
  std::vector<std::uint32_t> words;
  const kv::HeadRange heads = shard.heads_of(plane);
  for (std::uint64_t head = heads.first; head < heads.first + heads.count; ++head) {
    for (std::uint64_t word = 0; word < plane.row_bytes / sizeof(std::uint32_t); ++word) {
      words.push_back(static_cast<std::uint32_t>(mix(mix(identity, head), word)));
    }
  }
  return words;
}

// A row of an odd number of words has only one head, so shards agree on which word is odd.
std::uint32_t half_of(std::uint64_t seed, std::size_t word) {
  return static_cast<std::uint32_t>(word % 2 == 0 ? seed : seed >> 32);
}

}  // namespace

std::vector<kv::Layout> sim_layouts(const SimOptions& options, std::size_t tp_size,
                                    kv::PresetCache cache) {
  cache.preset = options.layout;
  cache.layers = options.layers;
  std::vector<kv::Layout> layouts;
  try {
    for (std::size_t stage = 0; stage < options.pp_size; ++stage) {
      for (std::size_t rank = 0; rank < tp_size; ++rank) {
        layouts.push_back(kv::make_layout(cache, {rank, tp_size, stage, options.pp_size}));
      }
    }
  } catch (const kv::TransferError& error) {
    throw_invalid("the layout {} does not fit these sizes: {}", options.layout, error.what());
  }
  return layouts;
}

SimCache::SimCache(const SimOptions& options, const Settings& settings, const std::string& model) {
  const kv::PresetCache cache{
      .model = model, .page_tokens = settings.page_tokens, .page_count = settings.page_count};
  for (const kv::Layout& layout : sim_layouts(options, settings.attention_tp_size, cache)) {
    pools_.push_back(kv::Pool::allocate(layout, options.cuda_device));
    Pattern& pattern = patterns_.emplace_back();
    for (const kv::Plane& plane : layout.planes) pattern.push_back(pattern_of(plane, layout.shard));
  }
}

void SimCache::write(std::span<const kv::PageId> pages, std::size_t position,
                     std::span<const std::uint64_t> seeds) {
  for (std::size_t shard = 0; shard < pools_.size(); ++shard) {
    const kv::Pool& pool = pools_[shard];
    for (std::size_t begin = 0, count = 0; begin < seeds.size(); begin += count) {
      count = std::min(block_tokens(pool), seeds.size() - begin);
      const std::span<std::byte> packed = packed_for(pool, count);
      std::uint32_t* out = packed_.data();
      for (const auto& words : patterns_[shard]) {
        for (const std::uint64_t seed : seeds.subspan(begin, count)) {
          for (std::size_t i = 0; i < words.size(); ++i) *out++ = words[i] ^ half_of(seed, i);
        }
      }
      pool.write_tokens(pages, position + begin, position + begin + count, packed);
    }
  }
}

std::vector<std::uint64_t> SimCache::read(std::span<const kv::PageId> pages, std::size_t tokens) {
  std::vector<std::uint64_t> seeds(tokens);
  std::vector<std::uint64_t> damage(tokens);
  for (std::size_t shard = 0; shard < pools_.size(); ++shard) {
    const kv::Pool& pool = pools_[shard];
    for (std::size_t begin = 0, count = 0; begin < tokens; begin += count) {
      count = std::min(block_tokens(pool), tokens - begin);
      pool.read_tokens(pages, begin, begin + count, packed_for(pool, count));
      const std::uint32_t* in = packed_.data();
      for (const auto& words : patterns_[shard]) {
        // The very first row tells the seed, and all others are held against it.
        const bool tells_seed = &words == patterns_.front().data();
        for (std::size_t token = begin; token < begin + count; ++token) {
          if (tells_seed) seeds[token] = (in[0] ^ words[0]) | std::uint64_t{in[1] ^ words[1]} << 32;
          for (std::size_t i = 0; i < words.size(); ++i) {
            damage[token] += *in++ ^ words[i] ^ half_of(seeds[token], i);
          }
        }
      }
    }
  }
  for (std::size_t token = 0; token < tokens; ++token) {
    if (damage[token] != 0) seeds[token] = mix(seeds[token], damage[token]);
  }
  return seeds;
}

std::size_t SimCache::block_tokens(const kv::Pool& pool) const {
  constexpr std::size_t kBlockBytes = 4 << 20;
  return std::max<std::size_t>(kBlockBytes / pool.layout().bytes_per_row(), 1);
}

std::span<std::byte> SimCache::packed_for(const kv::Pool& pool, std::size_t tokens) {
  packed_.resize(tokens * pool.layout().bytes_per_row() / sizeof(std::uint32_t));
  return std::as_writable_bytes(std::span(packed_));
}

}  // namespace baton::worker
