#include "cache_blocks.h"

#include <algorithm>
#include <utility>

namespace baton::routing::trie {

void CacheBlocks::reset(std::size_t max_blocks, bool guesses_checkpoints) {
  clear();
  handles_ = std::make_shared<CacheHandles>(guesses_checkpoints);
  max_blocks_ = max_blocks;
  guesses_checkpoints_ = guesses_checkpoints;
  stats_ = {};
}

BlockIndex::Applied CacheBlocks::apply_update(const BlockIndex::SaltOf& salt_of) {
  const CacheUpdate& update = handles_->update();
  BlockIndex::Applied applied{.has_gpu_stores = update.has_gpu_stores};
  bool has_declined = false;
  for (std::size_t next_new = 0; const auto& step : update.steps) {
    if (const auto* chain = std::get_if<CacheUpdate::NewChain>(&step)) {
      if (!place_chain(*chain, next_new, salt_of)) has_declined = true;
      next_new += chain->blocks;
    } else if (const auto* change = std::get_if<Holdings::Change>(&step)) {
      change_holdings(*change);
    } else if (const auto* checkpoints = std::get_if<CacheUpdate::CheckpointsChanged>(&step)) {
      change_checkpoints(*checkpoints);
    } else {
      clear();
      applied.has_cleared = true;
    }
  }
  // Settling is left to the handles' own thread, unless their number depends on it.
  if (has_declined || !fits(max_blocks_)) handles_->settle();
  if (!fits(max_blocks_)) cut_back();
  stats_ = {handles_->blocks().size(), handles_->orphans()};
  return applied;
}

// It declines a chain whose salt is in doubt, and so any that goes on from it.
bool CacheBlocks::place_chain(const CacheUpdate::NewChain& chain, std::size_t first,
                              const BlockIndex::SaltOf& salt_of) {
  CacheUpdate& update = handles_->update();
  Place place = update.final_place(chain.parent);
  if (chain.parent.run != kNoRun && place.run == kNoRun) return false;
  const std::optional<BlockHash> salt = chain.opening && salt_of
                                            ? salt_of(*chain.opening, chain.salt)
                                            : chain.salt.value_or(salt_hash(""));
  if (!salt) return false;

  const Holdings::Bits bits{.on_gpu = chain.tier == Tier::gpu, .in_any_tier = true};
  Holdings::Change gathered;
  BlockHash hash = place.run == kNoRun ? *salt : hash_at(place);
  for (std::size_t i = 0; i < chain.blocks; ++i) {
    hash = chain_hash(hash, update.new_blocks[first + i].content);
    update.places[first + i] = place = runs_->place(place, hash, chain.blocks - i - 1);
    const auto change = Holdings::Change::adding(place, bits);
    if (!gathered.join(change)) holdings_.apply(std::exchange(gathered, change));
  }
  holdings_.apply(gathered);
  return true;
}

void CacheBlocks::change_holdings(const Holdings::Change& change) {
  if (!CacheUpdate::is_provisional(change.run)) return holdings_.apply(change);
  for (std::uint16_t offset = change.range.begin; offset < change.range.end; ++offset) {
    const Place place = handles_->update().final_place({change.run, offset});
    holdings_.apply({place.run, Range::at(place.offset), change.bits, change.adds});
  }
}

void CacheBlocks::change_checkpoints(const CacheUpdate::CheckpointsChanged& step) {
  const auto& [group, need, is_removal, handles] = step.change;
  checkpoints_.require(group, need, max_blocks_);
  for (std::size_t i = 0; i < handles.size(); ++i) {
    if (is_removal) {
      checkpoints_.remove(group, handles[i]);
      continue;
    }
    const Place place = handles_->update().final_place(step.places[i]);
    // A guess has no copies, since it goes with its block.
    const bool is_repeat = group == kGuessedGroup && checkpoints_.contains(group, handles[i]);
    if (place.run != kNoRun && !is_repeat) checkpoints_.add(group, handles[i], hash_at(place));
  }
}

// Past a guessed checkpoint a sliding window may still be there, and a recurrent state is not.
std::uint32_t CacheBlocks::expected_hit(std::span<const BlockHash> blocks) const {
  const std::size_t usable = checkpoints_.usable(blocks);
  return usable + (guesses_checkpoints_ ? (blocks.size() - usable) / 2 : 0);
}

void CacheBlocks::clear() {
  holdings_.clear();
  checkpoints_ = {};
}

// A block keeps the hashes of the holes before it, so scattered blocks whose removals were lost
// could take far more memory than their number says.
bool CacheBlocks::fits(std::size_t max_blocks) const {
  constexpr std::size_t kHashesPerBlock = 4;
  return handles_->blocks().size() <= max_blocks &&
         holdings_.extent() / kHashesPerBlock <= max_blocks;
}

// Emptying the cache would be simpler, but an engine does not announce a system prompt again, and
// every later store under it would be an orphan.
void CacheBlocks::cut_back() {
  struct Ranked {
    std::pair<std::size_t, std::uint16_t> order;  // the run's rank, and the offset in it
    EngineHandle handle;
  };
  const auto ranks = runs_->rank(holdings_.runs());
  std::vector<Ranked> ranked;
  ranked.reserve(handles_->blocks().size());
  handles_->blocks().for_each([&](const CacheHandles::Block& block) {
    ranked.push_back({{ranks.at(block.run), block.offset}, block.handle});
  });
  std::ranges::sort(ranked, {}, &Ranked::order);

  // Some room is left, or the next store would sort them all again.
  for (; !fits(max_blocks_ - max_blocks_ / 8); ranked.pop_back())
    holdings_.apply(handles_->forget(ranked.back().handle));
}

}  // namespace baton::routing::trie
