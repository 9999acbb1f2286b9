#pragma once

#include <span>

#include "baton/chat/reply.h"
#include "baton/chat/stop_matcher.h"

namespace baton::chat {

// For a reply that an engine has sorted into its parts: ends it at a stop string in its content.
class StopCutter {
 public:
  // They must outlive it.
  explicit StopCutter(std::span<const std::string> stops) : stops_(stops.begin(), stops.end()) {}

  // Adds what is new in `whole` to `shown`, but for what could still become a stop string.
  void follow(const Reply& whole, Reply& shown);

 private:
  void add_content(std::string_view text, Reply& shown);

  std::vector<StopMatcher> stops_;
  ReplyCursor cursor_;
  std::string held_;
};

}  // namespace baton::chat
