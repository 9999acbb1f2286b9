#include "baton/routing/block_hash.h"

#include <array>

#define XXH_INLINE_ALL
#include <xxhash.h>

namespace baton::routing {

BlockHash salt_hash(std::string_view salt) {
  return XXH3_64bits(salt.data(), salt.size());
}

std::uint64_t content_hash(std::span<const TokenId> tokens) {
  return XXH3_64bits(tokens.data(), tokens.size_bytes());
}

BlockHash chain_hash(BlockHash parent, std::uint64_t content) {
  const std::array<std::uint64_t, 2> pair{parent, content};
  return XXH3_64bits(pair.data(), sizeof pair);
}

PromptBlocks::PromptBlocks(std::span<const TokenId> tokens, std::string_view salt,
                           std::span<const std::size_t> block_sizes)
    : tokens_(tokens.size()) {
  for (const std::size_t size : block_sizes) {
    std::vector<BlockHash> hashes(tokens.size() / size);
    BlockHash parent = salt_hash(salt);
    for (std::size_t block = 0; block < hashes.size(); ++block) {
      parent = hashes[block] = chain_hash(parent, content_hash(tokens.subspan(block * size, size)));
    }
    hashes_.emplace(size, std::move(hashes));
  }
}

std::span<const BlockHash> PromptBlocks::hashes(std::size_t block_size) const {
  const auto found = hashes_.find(block_size);
  return found == hashes_.end() ? std::span<const BlockHash>() : found->second;
}

}  // namespace baton::routing
