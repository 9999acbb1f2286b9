#include "shared_heads.h"

namespace baton::routing {
namespace {

constexpr std::size_t kMaxTracked = 16384;

// Each copy must have earned its keep before the next is made, and a few regenerated or edited
// turns must not be enough. A head as short as a template's default system prompt is worth little.
constexpr std::size_t kLongPrefixTokens = 32;
constexpr std::size_t kBranchesPerShortCopy = 2;
constexpr std::size_t kBranchesPerLongCopy = 8;

// The branches after which the earlier ones count half.
constexpr double kRecentBranches = 256;
// Copies of a head shorter than this take too little room to be worth rationing.
constexpr std::size_t kRationedTokens = 2048;

}  // namespace

void SharedHeads::count(BlockHash last_block, std::size_t tokens) {
  // Most entries are the ends of conversations. A real head is counted up again in no time.
  if (branches_.size() >= kMaxTracked) *this = {};
  Branches& branches = branches_[last_block];
  if (branches.ever++ == 0 || tokens < kRationedTokens) return;
  ++branches.lately;
  if (++all_lately_ < 2 * kRecentBranches) return;
  all_lately_ /= 2;
  for (auto& [block, each] : branches_) each.lately /= 2;
}

bool SharedHeads::is_shared(BlockHash last_block) const {
  const auto found = branches_.find(last_block);
  return found != branches_.end() && found->second.ever >= kBranchesPerLongCopy;
}

bool SharedHeads::wants_copy(const Head& head, std::size_t ranks) const {
  const std::size_t per_copy =
      head.tokens < kLongPrefixTokens ? kBranchesPerShortCopy : kBranchesPerLongCopy;
  const auto found = branches_.find(head.last_block);
  if (head.holders >= ranks || found == branches_.end() ||
      found->second.ever < per_copy * head.holders)
    return false;
  if (head.tokens < kRationedTokens) return true;
  // Many shared documents spread the load by themselves, and their copies would evict each other.
  const double earned = static_cast<double>(ranks) * found->second.lately / all_lately_;
  return earned >= static_cast<double>(head.holders) + 0.5;
}

}  // namespace baton::routing
