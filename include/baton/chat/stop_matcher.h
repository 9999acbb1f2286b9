#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace baton::chat {

// Finds one stop string in text that arrives in pieces, by the Knuth-Morris-Pratt method. It looks
// at each byte once, and its table grows only as far as the text has matched.
class StopMatcher {
 public:
  // `stop` is not empty, and must outlive it.
  explicit StopMatcher(std::string_view stop) : stop_(stop) {}

  // Returns the offset in `text` at which the first match ends, or npos.
  std::size_t feed(std::string_view text);

  std::string_view stop() const { return stop_; }
  // How many of the last bytes could still become a match.
  std::size_t partial_match() const { return matched_; }

 private:
  std::size_t extend(std::size_t matched, char byte) const;

  std::string_view stop_;
  // For each prefix of the stop string, the longest shorter one that it ends with.
  std::vector<std::uint32_t> borders_;
  std::size_t matched_ = 0;
};

// Moves from `held` to `out` all that can be no part of a stop string. The matchers have seen the
// first `searched` bytes already. If `may_stop` and a stop string is complete, it returns the one
// that begins first, and drops the text from there on.
std::string_view release_up_to_stop(std::span<StopMatcher> matchers, std::string& held,
                                    std::size_t searched, std::string& out, bool may_stop = true);

}  // namespace baton::chat
