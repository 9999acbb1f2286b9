#include "checkpoints.h"

namespace baton::routing::trie {

void Checkpoints::require(std::uint64_t group, GroupChanged::Need need, std::size_t max_blocks) {
  Group& entry = groups_[group];
  if (entry.by_handle.size() > max_blocks) entry = {};
  entry.need = need;
}

bool Checkpoints::contains(std::uint64_t group, EngineHandle handle) const {
  const auto entry = groups_.find(group);
  return entry != groups_.end() && entry->second.by_handle.contains(handle);
}

void Checkpoints::add(std::uint64_t group, EngineHandle handle, BlockHash hash) {
  Group& entry = groups_[group];
  Held& held = entry.by_handle.try_emplace(handle, Held{hash}).first->second;
  if (held.copies++ == 0) ++entry.handles_of[hash];
}

void Checkpoints::remove(std::uint64_t group, EngineHandle handle) {
  if (!contains(group, handle)) return;
  Group& entry = groups_[group];
  Held& held = entry.by_handle[handle];
  if (--held.copies > 0) return;
  if (--entry.handles_of[held.hash] == 0) entry.handles_of.erase(held.hash);
  entry.by_handle.erase(handle);
}

std::size_t Checkpoints::Group::bound(std::span<const BlockHash> blocks, std::size_t end) const {
  if (end % need.stride != 0) return end - end % need.stride;
  for (std::size_t at = end, found = 0; at > 0 && found < need.blocks; at -= need.stride, ++found) {
    if (!handles_of.contains(blocks[at - 1])) return at - need.stride;
  }
  return end;
}

std::size_t Checkpoints::usable(std::span<const BlockHash> blocks) const {
  std::size_t end = blocks.size();
  for (std::size_t tried = 0; tried != end;) {
    tried = end;
    for (const auto& [id, group] : groups_) end = group.bound(blocks, end);
  }
  return end;
}

}  // namespace baton::routing::trie
