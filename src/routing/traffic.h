#pragma once

#include <deque>
#include <limits>
#include <vector>

#include <boost/unordered/unordered_flat_map.hpp>

#include "caches.h"

namespace baton::routing {

// What the last minutes' requests say about those to come. Times are in seconds.
class Traffic {
 public:
  struct Sent {
    TargetId target;
    double capacity_tokens;  // of that target
    const PromptBlocks& prompt;
    std::size_t hit;
    double seconds = 0;        // of a prefill rank's time
    double saved_seconds = 0;  // by its hit
  };

  struct OfTarget {
    // Of requests that came for its cache, and could not well have gone elsewhere.
    double returns_sum = 0;
    double last_return = -std::numeric_limits<double>::infinity();
    // The tokens that it has lately used and may need again, and those of them that were hits.
    double used_tokens = 0;
    double reused_tokens = 0;
    std::uint32_t generation = 0;  // how often it was forgotten
  };

  void resize(std::size_t targets) { targets_.resize(targets); }
  void note(const Sent& sent, double now);
  // A request has found `tokens` in some cache, and its decode rank could have lent `copied`.
  void note_return(std::size_t tokens, std::size_t copied);
  // For the decode rank of a request that has just been noted.
  void note_handoff(const Sent& sent, double now);

  // Its cache is gone, so nothing that it used counts any more.
  void forget(TargetId target);

  // Brings `used_tokens` and `reused_tokens` up to date, as `note` does.
  void expire_uses(double now);

  const OfTarget& of(TargetId target) const { return targets_[target]; }
  // Of prefill, in the whole fleet.
  double seconds_sum() const { return seconds_sum_; }
  // Of the cached tokens that requests reused, the share that their decode rank could have lent.
  double copied_share() const {
    return returned_tokens_ > 0 ? copied_tokens_ / returned_tokens_ : 0;
  }
  double handoffs_sum() const { return handoffs_sum_; }
  // Turns a sum into a rate a second.
  double to_rate(double now) const;

 private:
  // One sampled block, which stands for `tokens`.
  struct Use {
    double time;
    std::uint64_t key;
    TargetId target;
    std::uint32_t generation;
    double OfTarget::* total;
    double tokens;
  };

  double weight_at(double now) const;
  void add_uses(const Sent& sent, double now);
  void add_use(const Use& use);

  // A later request adds more to a sum, which comes to the same as letting the earlier ones fade.
  double epoch_ = 0;
  double seconds_sum_ = 0;
  double handoffs_sum_ = 0;
  double returned_tokens_ = 0;
  double copied_tokens_ = 0;
  std::optional<double> start_;
  std::vector<OfTarget> targets_;
  std::deque<Use> uses_;
  boost::unordered_flat_map<std::uint64_t, std::uint32_t> use_counts_;  // by key
};

}  // namespace baton::routing
