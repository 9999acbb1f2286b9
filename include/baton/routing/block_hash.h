#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include <boost/container/small_vector.hpp>

#include "baton/base/prompt_ids.h"

namespace baton::routing {

// Stands for a block of tokens, everything before it, and the cache salt.
using BlockHash = std::uint64_t;

// A chain is built in two steps, so that an event's tokens can be hashed before its parent is
// looked up: block = chain_hash(parent, content_hash(tokens)). The first parent is the salt's hash.
BlockHash salt_hash(std::string_view salt);
std::uint64_t content_hash(std::span<const TokenId> tokens);
BlockHash chain_hash(BlockHash parent, std::uint64_t content);

// A hash stands for its whole prefix, so two chains that differ once never agree again.
inline std::size_t common_blocks(std::span<const BlockHash> a, std::span<const BlockHash> b) {
  a = a.first(std::min(a.size(), b.size()));
  const auto agrees = [&](const BlockHash& hash) { return hash == b[&hash - a.data()]; };
  if (a.empty() || agrees(a.back())) return a.size();
  return std::ranges::partition_point(a, agrees) - a.begin();
}

// All that routing knows of a prompt: its length, and its whole blocks at each block size in use.
class PromptBlocks {
 public:
  PromptBlocks(std::span<const TokenId> tokens, std::string_view salt,
               std::span<const std::size_t> block_sizes);
  // The same, with no work for a segment that follows what it followed when it was first hashed, at
  // the same block size.
  PromptBlocks(const PromptIds& ids, std::string_view salt,
               std::span<const std::size_t> block_sizes);
  // For a trace, which gives the content of each whole block.
  PromptBlocks(std::size_t tokens, std::size_t block_size, std::span<const std::uint64_t> contents);
  // For a prompt whose ids we do not know. It matches no cache.
  explicit PromptBlocks(std::size_t tokens) : tokens_(tokens), salt_(salt_hash("")) {}

  // The same prompt with `more` after it.
  PromptBlocks followed_by(std::span<const TokenId> more) const;

  std::size_t tokens() const { return tokens_; }
  // 0 if it was hashed at none.
  std::size_t smallest_block_size() const { return chains_.empty() ? 0 : chains_[0].block_size; }
  BlockHash salt() const { return salt_; }
  // Those that a cache can supply, which leaves out the block with the last token: an engine always
  // computes that token. Empty for a block size that was not asked for.
  std::span<const BlockHash> reusable(std::size_t block_size) const;
  // The short block that follows those, up to the last token. Some engines cache such blocks.
  std::optional<BlockHash> tail(std::size_t block_size) const;
  // Every whole block.
  std::span<const BlockHash> hashes(std::size_t block_size) const;
  // The content of the first of them.
  std::optional<std::uint64_t> opening(std::size_t block_size) const;

 private:
  struct Chain {
    // An open chain leaves `last_block` out of `hashes`, even if it is whole.
    void reopen();
    void append(std::span<const TokenId> tokens);
    void append(const IdSegment& segment);
    void close();
    void add_block(std::span<const TokenId> tokens);
    BlockHash parent() const { return hashes.empty() ? salt : hashes.back(); }

    std::size_t block_size = 0;
    BlockHash salt = 0;
    std::vector<BlockHash> hashes;
    std::optional<BlockHash> tail;
    std::optional<std::uint64_t> opening;
    std::vector<TokenId> last_block;  // the one with the last token
  };

  Chain& open_chain(std::size_t block_size);
  const Chain& chain(std::size_t block_size) const;

  std::size_t tokens_;
  BlockHash salt_;
  boost::container::small_vector<Chain, 1> chains_;  // the smallest block size first
};

}  // namespace baton::routing
