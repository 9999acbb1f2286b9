#pragma once

#include <memory>
#include <numeric>

#include "baton/routing/kv_event.h"

namespace baton::routing {

inline constexpr std::size_t kBlock = 16;

inline std::vector<TokenId> count_from(TokenId first, std::size_t length) {
  std::vector<TokenId> tokens(length);
  std::iota(tokens.begin(), tokens.end(), first);
  return tokens;
}

inline std::shared_ptr<const PromptBlocks> blocks_of(const std::vector<TokenId>& tokens,
                                                     std::string_view salt = "") {
  return std::make_shared<PromptBlocks>(tokens, salt, std::vector{kBlock});
}

// The handle that the pretended engine gives a block.
inline EngineHandle handle_of(BlockHash hash) {
  return ~hash;
}

// What an engine publishes when it caches `tokens`, of which `known_blocks` it had before.
inline BlocksStored stored(const std::vector<TokenId>& tokens, std::string_view salt = "",
                           std::size_t known_blocks = 0) {
  const auto prompt = blocks_of(tokens, salt);
  const auto hashes = prompt->hashes(kBlock);
  BlocksStored event{.salt = salt_hash(salt)};
  if (known_blocks > 0) event.parent = handle_of(hashes[known_blocks - 1]);
  for (std::size_t i = known_blocks; i < hashes.size(); ++i) {
    const auto block = std::span(tokens).subspan(i * kBlock, kBlock);
    event.blocks.push_back({handle_of(hashes[i]), content_hash(block)});
  }
  return event;
}

}  // namespace baton::routing
