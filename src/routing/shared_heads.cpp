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

void SharedHeads::count(BlockHash last_block) {
  // Most entries are the ends of conversations. A real head is counted up again in no time.
  if (branches_.size() >= kMaxTracked) branches_.clear();
  ++branches_[last_block];
}

bool SharedHeads::wants_copy(BlockHash last_block, std::size_t prefix_tokens,
                             std::size_t holders) const {
  const std::size_t per_copy =
      prefix_tokens < kLongPrefixTokens ? kBranchesPerShortCopy : kBranchesPerLongCopy;
  const auto found = branches_.find(last_block);
  return found != branches_.end() && found->second >= per_copy * holders;
}

}  // namespace baton::routing
