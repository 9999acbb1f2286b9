#pragma once

#include <variant>

#include "baton/routing/kv_event.h"

#include "holdings.h"

namespace baton::routing::trie {

// The group of the checkpoints that no event has shown.
inline constexpr std::uint64_t kGuessedGroup = UINT64_MAX;

// What some events change in one cache, in order, with their handles turned into places. A new
// block has no place in the runs yet. Until then it goes by a provisional one, which is its number.
struct CacheUpdate {
  // The next `blocks` of `new_blocks`, each after the one before it.
  struct NewChain {
    Place parent;
    std::size_t blocks = 0;
    Tier tier = Tier::gpu;
    std::optional<BlockHash> salt;
    std::optional<std::uint64_t> opening;  // the first block's content, if its event began a prompt
  };

  struct CheckpointsChanged {
    GroupChanged change;
    std::vector<Place> places;  // of its handles, unless it removes them
  };

  static Place provisional_place(std::size_t number) {
    return {static_cast<RunId>(kFirstProvisionalRun + number / Run::kMaxBlocks),
            static_cast<std::uint16_t>(number % Run::kMaxBlocks)};
  }
  static bool is_provisional(RunId run) { return run >= kFirstProvisionalRun && run != kNoRun; }

  // In no run if the index has declined the block.
  Place final_place(Place place) const {
    if (!is_provisional(place.run)) return place;
    return places[std::size_t{place.run - kFirstProvisionalRun} * Run::kMaxBlocks + place.offset];
  }

  std::vector<std::variant<NewChain, Holdings::Change, CheckpointsChanged, CacheCleared>> steps;
  std::vector<BlocksStored::Block> new_blocks;
  std::vector<Place> places;  // of `new_blocks`, which the index fills in
  bool has_gpu_stores = false;

 private:
  static constexpr RunId kFirstProvisionalRun = RunId{1} << 31U;
};

}  // namespace baton::routing::trie
