#include "cache_handles.h"

#include <algorithm>
#include <utility>

#include "shrink.h"

namespace baton::routing::trie {
namespace {

constexpr std::size_t kGpu = std::to_underlying(Tier::gpu);
constexpr std::size_t kHost = std::to_underlying(Tier::host);

// The items whose blocks are to be fetched before item `index` is worked on.
template <class Item>
std::span<const Item> due_at(std::size_t index, const std::vector<Item>& items) {
  constexpr std::size_t kAtOnce = 64;
  return std::span(items).subspan(
      index, index % kAtOnce == 0 ? std::min(kAtOnce, items.size() - index) : 0);
}

constexpr auto kHandleOf = [](const BlocksStored::Block& block) { return block.handle; };

template <class Step>
Step* last_step(CacheUpdate& update) {
  return update.steps.empty() ? nullptr : std::get_if<Step>(&update.steps.back());
}

}  // namespace

void CacheHandles::read(std::span<const KvEvent> events) {
  std::size_t most_new = update_.new_blocks.size();
  for (const KvEvent& event : events) {
    if (const auto* stored = std::get_if<BlocksStored>(&event)) most_new += stored->blocks.size();
  }
  update_.new_blocks.reserve(most_new);
  for (const KvEvent& event : events)
    std::visit([this](const auto& change) { read(change); }, event);
  update_.places.resize(update_.new_blocks.size());
}

void CacheHandles::settle() {
  const CacheUpdate update = std::exchange(update_, {});
  for (std::size_t number = 0; number < update.new_blocks.size(); ++number) {
    blocks_.fetch(due_at(number, update.new_blocks), kHandleOf);
    Block* const block = blocks_.find(update.new_blocks[number].handle);
    // A later event may have removed it, and another stored it again.
    if (block == nullptr || block->place() != CacheUpdate::provisional_place(number)) continue;
    const Place place = update.places[number];
    block->run = place.run;
    block->offset = place.offset;
    if (place.run == kNoRun) forget(block->handle);
  }
  blocks_.shrink_if_sparse();
  shrink_if_sparse(spare_copies_);
}

Holdings::Change CacheHandles::forget(EngineHandle handle) {
  const Block& block = *blocks_.find(handle);
  const auto change = Holdings::Change::removing(
      block.place(), {.on_gpu = block.in_tier[kGpu], .in_any_tier = true});
  blocks_.erase(block);
  spare_copies_.erase(handle);
  return change;
}

void CacheHandles::read(const BlocksStored& stored) {
  if (stored.tier == Tier::gpu) update_.has_gpu_stores = true;
  // The block before the next one, unless that is unknown.
  std::optional<Place> parent;
  if (!stored.parent) {
    parent.emplace();
  } else if (const Block* block = blocks_.find(*stored.parent)) {
    parent = block->place();
  }

  for (std::size_t i = 0; i < stored.blocks.size(); ++i) {
    blocks_.fetch(due_at(i, stored.blocks), kHandleOf);
    // A handle that we know keeps its place, and so can take up a chain whose start is unknown.
    if (Block* block = blocks_.find(stored.blocks[i].handle)) {
      add_copy(*block, stored);
      parent = block->place();
    } else if (parent) {
      parent = add_block(stored.blocks[i], *parent, stored);
    } else {
      ++orphans_;
    }
  }

  for (const EngineHandle handle : stored.by_handle) {
    if (Block* block = blocks_.find(handle)) {
      add_copy(*block, stored);
    } else {
      ++orphans_;
    }
  }
  if (guesses_checkpoints_ && stored.tier == Tier::gpu) guess_checkpoints(stored);
}

Place CacheHandles::add_block(const BlocksStored::Block& block, Place parent,
                              const BlocksStored& stored) {
  const std::size_t number = update_.new_blocks.size();
  auto* const chain = last_step<CacheUpdate::NewChain>(update_);
  // SGLang may send an event for each page, so a chain can go on from one event to the next.
  if (chain != nullptr && chain->tier == stored.tier &&
      parent == CacheUpdate::provisional_place(number - 1)) {
    ++chain->blocks;
  } else {
    const auto opening = stored.parent ? std::nullopt : std::optional(stored.blocks[0].content);
    update_.steps.emplace_back(CacheUpdate::NewChain{parent, 1, stored.tier, stored.salt, opening});
  }
  update_.new_blocks.push_back(block);
  const Place place = CacheUpdate::provisional_place(number);
  blocks_.insert(block.handle, place).in_tier[std::to_underlying(stored.tier)] = true;
  return place;
}

void CacheHandles::add_copy(Block& block, const BlocksStored& stored) {
  const std::size_t tier = std::to_underlying(stored.tier);
  if (!std::exchange(block.in_tier[tier], true)) {
    if (tier == kGpu) add_step(Holdings::Change::adding(block.place(), {.on_gpu = true}));
  } else if (stored.counts_copies) {
    ++spare_copies_[block.handle][tier];
  }
}

void CacheHandles::read(const BlocksRemoved& removed) {
  const std::size_t tier = std::to_underlying(removed.tier);
  GroupChanged guessed{.group = kGuessedGroup, .is_removal = true};
  for (std::size_t i = 0; i < removed.handles.size(); ++i) {
    blocks_.fetch(due_at(i, removed.handles));
    Block* const block = blocks_.find(removed.handles[i]);
    if (block == nullptr || remove_spare_copy(block->handle, removed.tier)) continue;
    if (!std::exchange(block->in_tier[tier], false)) continue;
    const bool is_gone = !block->in_tier[kGpu] && !block->in_tier[kHost];
    if (tier == kGpu || is_gone) {
      add_step(Holdings::Change::removing(block->place(),
                                          {.on_gpu = tier == kGpu, .in_any_tier = is_gone}));
    }
    if (is_gone && guesses_checkpoints_) guessed.handles.push_back(block->handle);
    if (is_gone) blocks_.erase(*block);
  }
  if (!guessed.handles.empty()) read(std::move(guessed));
}

bool CacheHandles::remove_spare_copy(EngineHandle handle, Tier tier) {
  if (spare_copies_.empty()) return false;
  const auto found = spare_copies_.find(handle);
  if (found == spare_copies_.end() || found->second[std::to_underlying(tier)] == 0) return false;
  --found->second[std::to_underlying(tier)];
  if (found->second[kGpu] == 0 && found->second[kHost] == 0) spare_copies_.erase(found);
  return true;
}

void CacheHandles::add_step(const Holdings::Change& change) {
  auto* const last = last_step<Holdings::Change>(update_);
  if (last == nullptr || !last->join(change)) update_.steps.emplace_back(change);
}

// An engine keeps a checkpoint where a request ends, and where one has branched off.
void CacheHandles::guess_checkpoints(const BlocksStored& stored) {
  GroupChanged guessed{.group = kGuessedGroup};
  if (stored.parent) guessed.handles.push_back(*stored.parent);
  if (!stored.blocks.empty()) guessed.handles.push_back(stored.blocks.back().handle);
  read(std::move(guessed));
}

void CacheHandles::read(GroupChanged changed) {
  std::vector<Place> places;
  if (!changed.is_removal) {
    std::erase_if(changed.handles,
                  [this](EngineHandle handle) { return blocks_.find(handle) == nullptr; });
    places.reserve(changed.handles.size());
    for (const EngineHandle handle : changed.handles)
      places.push_back(blocks_.find(handle)->place());
  }
  update_.steps.emplace_back(
      CacheUpdate::CheckpointsChanged{std::move(changed), std::move(places)});
}

void CacheHandles::read(const CacheCleared& cleared) {
  blocks_ = {};
  spare_copies_ = decltype(spare_copies_)();
  update_.steps.emplace_back(cleared);
}

}  // namespace baton::routing::trie
