#pragma once

#include "baton/transfer/pool.h"
#include "baton/transfer/presets.h"

#include "settings.h"

namespace baton::worker {

// The sim engine's pages, in a pool for each shard. All rows of a token follow from one number, its
// seed, and from their plane and head, so any two ways to shard a model hold the same bytes.
//
// These throw a kv::TransferError if the memory cannot be had or reached.
class SimCache {
 public:
  SimCache(const SimOptions& options, const Settings& settings, const std::string& model);

  std::span<const kv::Pool> pools() const { return pools_; }

  void write(std::span<const kv::PageId> pages, std::size_t position,
             std::span<const std::uint64_t> seeds);
  // The seeds of the first `tokens`. A token with a wrong bit in any row of any shard gets another.
  std::vector<std::uint64_t> read(std::span<const kv::PageId> pages, std::size_t tokens);

 private:
  // For each plane of a shard, what a token's 32-bit words are if its seed is 0.
  using Pattern = std::vector<std::vector<std::uint32_t>>;

  std::size_t block_tokens(const kv::Pool& pool) const;
  std::span<std::byte> packed_for(const kv::Pool& pool, std::size_t tokens);

  std::vector<kv::Pool> pools_;
  std::vector<Pattern> patterns_;
  std::vector<std::uint32_t> packed_;
};

// The layouts of one rank's shards. The options give the preset and its layers to `cache`.
std::vector<kv::Layout> sim_layouts(const SimOptions& options, std::size_t tp_size,
                                    kv::PresetCache cache);

}  // namespace baton::worker
