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
    : tokens_(tokens.size()), salt_(salt_hash(salt)) {
  if (tokens.empty()) return;
  for (const std::size_t size : block_sizes) {
    Chain& chain = chains_[size];
    chain.hashes.resize(tokens.size() / size);
    BlockHash parent = salt_;
    for (std::size_t block = 0; block < chain.hashes.size(); ++block) {
      parent = chain_hash(parent, content_hash(tokens.subspan(block * size, size)));
      chain.hashes[block] = parent;
    }
    if (!chain.hashes.empty()) chain.opening = content_hash(tokens.first(size));

    const auto before = reusable(size);
    const auto rest = tokens.first(tokens.size() - 1).subspan(before.size() * size);
    if (!before.empty() && !rest.empty())
      chain.tail = chain_hash(before.back(), content_hash(rest));
  }
}

PromptBlocks::PromptBlocks(std::size_t tokens, std::size_t block_size,
                           std::span<const std::uint64_t> contents)
    : PromptBlocks(tokens) {
  std::vector<BlockHash>& hashes = chains_[block_size].hashes;
  hashes.reserve(contents.size());
  for (const std::uint64_t content : contents)
    hashes.push_back(chain_hash(hashes.empty() ? salt_ : hashes.back(), content));
}

std::span<const BlockHash> PromptBlocks::reusable(std::size_t block_size) const {
  const auto all = hashes(block_size);
  return all.first(std::min(all.size(), (tokens_ - 1) / block_size));
}

std::optional<BlockHash> PromptBlocks::tail(std::size_t block_size) const {
  return chain(block_size).tail;
}

std::span<const BlockHash> PromptBlocks::hashes(std::size_t block_size) const {
  return chain(block_size).hashes;
}

std::optional<std::uint64_t> PromptBlocks::opening(std::size_t block_size) const {
  return chain(block_size).opening;
}

const PromptBlocks::Chain& PromptBlocks::chain(std::size_t block_size) const {
  static const Chain none;
  const auto found = chains_.find(block_size);
  return found == chains_.end() ? none : found->second;
}

}  // namespace baton::routing
