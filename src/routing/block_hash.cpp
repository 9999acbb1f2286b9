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
    Chain& chain = open_chain(size);
    chain.append(tokens);
    chain.close();
  }
}

PromptBlocks::PromptBlocks(const PromptIds& ids, std::string_view salt,
                           std::span<const std::size_t> block_sizes)
    : tokens_(ids.size()), salt_(salt_hash(salt)) {
  if (ids.empty()) return;
  for (const std::size_t size : block_sizes) {
    Chain& chain = open_chain(size);
    for (const PromptIds::Segment& segment : ids.segments()) chain.append(*segment);
    chain.close();
  }
}

PromptBlocks PromptBlocks::followed_by(std::span<const TokenId> more) const {
  PromptBlocks longer = *this;
  if (more.empty()) return longer;
  longer.tokens_ += more.size();
  for (Chain& chain : longer.chains_) {
    chain.reopen();
    chain.append(more);
    chain.close();
  }
  return longer;
}

PromptBlocks::Chain& PromptBlocks::open_chain(std::size_t block_size) {
  const auto place = std::ranges::lower_bound(chains_, block_size, {}, &Chain::block_size);
  Chain& chain = *chains_.insert(place, {.block_size = block_size, .salt = salt_});
  chain.hashes.reserve(tokens_ / block_size);
  return chain;
}

void PromptBlocks::Chain::reopen() {
  if (last_block.size() == block_size) hashes.pop_back();
  tail.reset();
}

void PromptBlocks::Chain::append(std::span<const TokenId> tokens) {
  const auto filling = tokens.first(std::min(tokens.size(), block_size - last_block.size()));
  last_block.insert(last_block.end(), filling.begin(), filling.end());
  tokens = tokens.subspan(filling.size());
  if (tokens.empty()) return;
  add_block(last_block);
  for (; tokens.size() > block_size; tokens = tokens.subspan(block_size))
    add_block(tokens.first(block_size));
  last_block.assign(tokens.begin(), tokens.end());
}

void PromptBlocks::Chain::append(const IdSegment& segment) {
  const std::uint64_t context = chain_hash(parent(), content_hash(last_block));
  bool is_appended = false;
  const auto append_and_keep = [&](std::span<const TokenId> ids) -> IdSegment::Hashes {
    const std::ptrdiff_t before = std::ssize(hashes);
    append(ids);
    is_appended = true;
    return {{hashes.begin() + before, hashes.end()}, opening, last_block};
  };
  const auto kept = segment.hashes(block_size, context, std::cref(append_and_keep));
  if (is_appended) return;
  hashes.insert(hashes.end(), kept->blocks.begin(), kept->blocks.end());
  opening = kept->opening;
  last_block = kept->last_block;
}

void PromptBlocks::Chain::close() {
  if (!hashes.empty() && last_block.size() > 1)
    tail = chain_hash(parent(), content_hash(std::span(last_block).first(last_block.size() - 1)));
  if (last_block.size() == block_size) add_block(last_block);
}

void PromptBlocks::Chain::add_block(std::span<const TokenId> tokens) {
  const std::uint64_t content = content_hash(tokens);
  if (hashes.empty()) opening = content;
  hashes.push_back(chain_hash(parent(), content));
}

PromptBlocks::PromptBlocks(std::size_t tokens, std::size_t block_size,
                           std::span<const std::uint64_t> contents)
    : PromptBlocks(tokens) {
  std::vector<BlockHash>& hashes = open_chain(block_size).hashes;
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
  const auto found = std::ranges::find(chains_, block_size, &Chain::block_size);
  return found == chains_.end() ? none : *found;
}

}  // namespace baton::routing
