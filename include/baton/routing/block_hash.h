#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string_view>
#include <vector>

#include "baton/base/ids.h"

namespace baton::routing {

// Stands for a block of tokens, everything before it, and the cache salt.
using BlockHash = std::uint64_t;

// A chain is built in two steps, so that an event's tokens can be hashed before its parent is
// looked up: block = chain_hash(parent, content_hash(tokens)). The first parent is the salt's hash.
BlockHash salt_hash(std::string_view salt);
std::uint64_t content_hash(std::span<const TokenId> tokens);
BlockHash chain_hash(BlockHash parent, std::uint64_t content);

// All that routing knows of a prompt: its length, and its whole blocks at each block size in use.
class PromptBlocks {
 public:
  PromptBlocks(std::span<const TokenId> tokens, std::string_view salt,
               std::span<const std::size_t> block_sizes);

  std::size_t tokens() const { return tokens_; }
  // Empty for a block size that was not asked for.
  std::span<const BlockHash> hashes(std::size_t block_size) const;

 private:
  std::size_t tokens_;
  std::map<std::size_t, std::vector<BlockHash>> hashes_;
};

}  // namespace baton::routing
