#pragma once

#include <map>

#include "baton/routing/lru_cache.h"

#include "block_index.h"
#include "cache_audit.h"
#include "expected_prompts.h"
#include "salt_witness.h"

namespace baton::routing {

// Which prompts count as cached before their events have arrived.
enum class Expecting { none, sent, sent_or_waiting };

// How much of one prompt each target has cached.
struct Hits {
  // If a hit comes from a request that still waits in the router, that request's key in its line.
  std::optional<double> provider_key(TargetId target) const;

  // By target: the hit that the engine should report, and what that is worth in tokens. A lower
  // tier and a doubtful index count for less.
  std::vector<std::uint32_t> tokens;
  std::vector<float> credits;
  // The part of `tokens` that is there already, and not on its way.
  std::vector<std::uint32_t> held;
  // The hits that no event has shown. Each for a target is better than the one before it.
  std::vector<std::pair<TargetId, std::optional<double>>> guesses;
  // Of each group of targets that can fetch from each other, the best one to fetch from.
  std::vector<TargetId> lenders;
};

// All that we know or guess of the targets' caches.
class Caches {
 public:
  // Forgets what was known of a target. With no `spec`, or no block size in it, it has no cache.
  void reset(TargetId target, const WorkerSpec* spec);
  // See Router::follower and Router::apply.
  std::shared_ptr<CacheFollower> follower(TargetId target, std::size_t rank);
  void apply(TargetId target, std::size_t rank, CacheFollower& follower);

  // Compares a prompt with every cache.
  Hits look_up(const PromptBlocks& prompt, Expecting expecting, TimePoint now);
  // The last block of a `hit`, if the prompt goes on past it.
  std::optional<BlockHash> branch_point(TargetId target, const PromptBlocks& prompt,
                                        std::size_t hit) const;

  void note_waiting(RequestId id, TargetId target, const Request& request, double line_key);
  void note_sent(RequestId id, TargetId target, const Request& request, TimePoint now);
  // For a target that is to receive the prompt's cache, and one that has.
  void note_coming(TargetId target, const Request& request, TimePoint now);
  void note_held(TargetId target, const PromptBlocks& prompt);
  bool is_modelled(TargetId target) const { return targets_[target].model.has_value(); }
  void note_computed(RequestId id, TimePoint now) { expected_.retire(id, now); }
  void note_dropped(RequestId id) { expected_.remove(id); }
  // How a target's events stood when a prompt was sent to it.
  struct EventMark {
    TargetId target = 0;
    std::uint64_t announcements = 0;
  };
  EventMark mark_events(TargetId target) const {
    return {target, targets_[target].audit.announcements()};
  }
  // `hit` is the true one as far as we know.
  void expect_events(EventMark sent, std::size_t prompt_tokens, std::size_t hit, TimePoint now);
  void compare_hits(TargetId target, std::size_t predicted, std::size_t reported);
  void note_other_block_size(TargetId target);

  struct Change {
    TargetId target;
    Alert alert;
    bool raised;
  };
  std::vector<Change> take_alert_changes() { return std::exchange(changes_, {}); }

  // Of a target that picks its own rank, how many have sent events.
  std::size_t ranks_seen(TargetId target) const { return targets_[target].caches.size(); }
  void describe(TargetId target, RankStatus& status) const;
  // By target, as `owners` is: `BlockIndex::sole_blocks`, in tokens.
  std::vector<double> sole_tokens(std::span<const CacheOwner> owners, TimePoint now);

 private:
  // The caches of all targets with one block size.
  struct Shelf {
    BlockIndex index;
    Overlap overlap;  // only kept for its memory
    // By CacheId.
    std::vector<TargetId> owners;
    std::vector<float> block_credits;
  };

  struct Known {
    std::size_t block_size = 0;  // 0 if it has no cache
    std::size_t capacity_blocks = 0;
    bool has_events = false;
    bool hides_checkpoints = false;
    std::map<std::size_t, CacheId> caches;  // by rank; empty until it sends events
    std::optional<LruCache> model;          // stands in for events that are missing
    std::optional<SaltWitness> witness;
    CacheAudit audit;
  };

  CacheId cache_of(TargetId target, std::size_t rank);
  template <class Work>
  void audit(TargetId target, Work work);

  std::vector<Known> targets_;
  std::map<std::size_t, Shelf> shelves_;                      // by block size
  std::map<std::size_t, std::vector<CacheId>> spare_caches_;  // by block size
  std::vector<TargetId> modelled_;
  ExpectedPrompts expected_;
  std::vector<Change> changes_;
};

}  // namespace baton::routing
