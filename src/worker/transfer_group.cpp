#include "transfer_group.h"

#include <algorithm>

namespace baton::worker {

kv::Phase TransferGroup::phase() const {
  kv::Phase least = kv::Phase::succeeded;
  for (const kv::Transfer& shard : shards_) {
    const kv::Phase phase = shard.phase();
    if (phase == kv::Phase::failed) return phase;
    least = std::min(least, phase);
  }
  return least;
}

std::string TransferGroup::error() const {
  const auto failed = std::ranges::find(shards_, kv::Phase::failed, &kv::Transfer::phase);
  return failed == shards_.end() ? "" : failed->error();
}

void TransferGroup::set_pages(const std::vector<kv::PageId>& pages) {
  for (kv::Transfer& shard : shards_) shard.set_pages(pages);
}

void TransferGroup::mark_ready(std::size_t tokens) {
  for (kv::Transfer& shard : shards_) shard.mark_ready(tokens);
}

void TransferGroup::seal(const std::string& metadata) {
  for (kv::Transfer& shard : shards_) shard.seal(metadata);
}

}  // namespace baton::worker
