#pragma once

#include <cstddef>
#include <optional>

#include "baton/routing/survey.h"

namespace baton::routing {

// How the time between tokens grows with a rank's load. It is a least-squares line through the
// replies that were seen, in which old ones fade.
class DecodeModel {
 public:
  // A reply took `seconds` over `gaps` tokens, on a rank whose replies had `running_tokens`.
  void learn(double running_tokens, double seconds, std::size_t gaps);
  std::optional<DecodeSpeed> speed() const;

 private:
  std::size_t samples_ = 0;
  // Sums in which each gap counts once.
  double gaps_ = 0;
  double load_ = 0;
  double load_squared_ = 0;
  double seconds_ = 0;
  double load_seconds_ = 0;
};

}  // namespace baton::routing
