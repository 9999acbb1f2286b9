#include "shared_heads.h"

namespace baton::routing {
namespace {

constexpr std::size_t kMaxTracked = 16384;

// Each copy must have earned its keep before the next is made, and a few regenerated or edited
// turns must not be enough. A head as short as a template's default system prompt is worth little.
constexpr std::size_t kLongPrefixTokens = 32;
constexpr std::size_t kBranchesPerShortCopy = 2;
constexpr std::size_t kBranchesPerLongCopy = 8;

}  // namespace

bool SharedHeads::wants_copy(BlockHash last_block, std::size_t prefix_tokens, std::size_t holders) {
  // Most entries are the ends of conversations. A real head is counted up again in no time.
  if (branches_.size() >= kMaxTracked) branches_.clear();
  const std::size_t per_copy =
      prefix_tokens < kLongPrefixTokens ? kBranchesPerShortCopy : kBranchesPerLongCopy;
  return ++branches_[last_block] >= per_copy * holders;
}

}  // namespace baton::routing
