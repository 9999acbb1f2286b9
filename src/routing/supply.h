#pragma once

#include "policy.h"

namespace baton::routing {

// What a target would do to have a prompt in its cache.
struct Supply {
  // From its own cache alone, of which `credit` tokens count.
  static Supply computed(const Question& question, float credit);
  // Nothing unless a fetch is quicker than that.
  static std::optional<Supply> fetched(const Question& question, TargetId target);
  static Supply quickest(const Question& question, TargetId target);
  // For a target that needs no fetch now: a source in case the prompts ahead evict its prefix.
  static std::optional<Fetch> fallback(const Question& question, TargetId target);

  double seconds = 0;     // at a typical worker's speed
  double new_tokens = 0;  // that it would compute
  std::optional<Fetch> fetch;
};

}  // namespace baton::routing
