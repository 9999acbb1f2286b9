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
  for (const std::size_t size : block_sizes) extend(chains_[size], size, tokens);
}

PromptBlocks PromptBlocks::followed_by(std::span<const TokenId> more) const {
  PromptBlocks longer = *this;
  if (more.empty()) return longer;
  longer.tokens_ += more.size();
  for (auto& [size, chain] : longer.chains_) {
    std::vector<TokenId> tokens = std::move(chain.rest);
    tokens.insert(tokens.end(), more.begin(), more.end());
    extend(chain, size, tokens);
  }
  return longer;
}

void PromptBlocks::extend(Chain& chain, std::size_t block_size,
                          std::span<const TokenId> tokens) const {
  std::vector<BlockHash>& hashes = chain.hashes;
  const std::size_t before = hashes.size();
  const std::size_t added = tokens.size() / block_size;
  if (before == 0 && added > 0) chain.opening = content_hash(tokens.first(block_size));
  BlockHash parent = hashes.empty() ? salt_ : hashes.back();
  hashes.resize(before + added);
  for (std::size_t block = 0; block < added; ++block) {
    parent = chain_hash(parent, content_hash(tokens.subspan(block * block_size, block_size)));
    hashes[before + block] = parent;
  }
  chain.rest.assign(tokens.begin() + static_cast<std::ptrdiff_t>(added * block_size), tokens.end());

  const std::size_t reusable = (tokens.size() - 1) / block_size;
  const auto tail = tokens.first(tokens.size() - 1).subspan(reusable * block_size);
  chain.tail.reset();
  if (before + reusable > 0 && !tail.empty())
    chain.tail = chain_hash(hashes[before + reusable - 1], content_hash(tail));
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
