#include "runs.h"

#include <algorithm>

#include "shrink.h"

namespace baton::routing::trie {
namespace {

// Doubling would waste up to half of the largest arrays that we have.
void append(std::vector<BlockHash>& hashes, BlockHash hash, std::size_t more) {
  if (hashes.size() == hashes.capacity()) {
    const std::size_t wanted = hashes.size() + 1 + std::max(more, hashes.size() / 4);
    hashes.reserve(std::min<std::size_t>(wanted, Run::kMaxBlocks));
  }
  hashes.push_back(hash);
}

}  // namespace

const Run* Runs::starting_with(BlockHash hash) const {
  const auto found = by_first_hash_.find(hash);
  return found == by_first_hash_.end() ? nullptr : runs_[found->second].get();
}

Place Runs::place(Place parent, BlockHash hash, std::size_t more) {
  Run* const run = parent.run == kNoRun ? nullptr : runs_[parent.run].get();
  const Place next{parent.run, static_cast<std::uint16_t>(parent.offset + 1)};
  if (run != nullptr && next.offset < run->hashes.size() && run->hashes[next.offset] == hash)
    return next;

  // Even a new block's child may be there already, left behind by a hole.
  if (const auto found = by_first_hash_.find(hash); found != by_first_hash_.end()) {
    runs_[found->second]->parent = parent.run;
    return {found->second, 0};
  }
  if (run != nullptr && next.offset == run->hashes.size() && next.offset < Run::kMaxBlocks) {
    append(run->hashes, hash, more);
    return next;
  }
  const RunId id = add(hash);
  runs_[id]->parent = parent.run;
  append(runs_[id]->hashes, hash, more);
  return {id, 0};
}

RunId Runs::add(BlockHash first) {
  if (free_ids_.empty()) {
    free_ids_.push_back(static_cast<RunId>(runs_.size()));
    runs_.emplace_back();
  }
  const RunId id = free_ids_.back();
  free_ids_.pop_back();
  runs_[id] = std::make_unique<Run>();
  by_first_hash_.emplace(first, id);
  return id;
}

void Runs::trim(RunId id) {
  std::vector<BlockHash>& hashes = runs_[id]->hashes;
  if (const std::size_t reach = runs_[id]->holders.reach(); reach > 0) {
    hashes.resize(reach);
    if (reach < hashes.capacity() / 2) hashes.shrink_to_fit();
    return;
  }
  by_first_hash_.erase(hashes.front());
  shrink_if_sparse(by_first_hash_);
  runs_[id].reset();
  free_ids_.push_back(id);
  if (!by_first_hash_.empty()) return;
  const std::uint32_t kept = second;
  *this = {};
  second = kept;
}

boost::unordered_flat_map<RunId, std::size_t> Runs::rank(std::vector<RunId> ids) const {
  std::ranges::sort(ids, {}, [this](RunId id) { return stores_ - runs_[id]->last_store; });
  boost::unordered_flat_map<RunId, std::size_t> ranks;
  std::vector<RunId> path;
  for (RunId id : ids) {
    for (; id < runs_.size() && runs_[id] && ranks.emplace(id, 0).second; id = runs_[id]->parent)
      path.push_back(id);
    for (std::size_t i = 0; i < path.size(); ++i) ranks[path[i]] = ranks.size() - i;
    path.clear();
  }
  return ranks;
}

}  // namespace baton::routing::trie
