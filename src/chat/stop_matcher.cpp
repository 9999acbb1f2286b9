#include "baton/chat/stop_matcher.h"

#include <algorithm>

namespace baton::chat {

std::size_t StopMatcher::extend(std::size_t matched, char byte) const {
  while (matched > 0 && stop_[matched] != byte) matched = borders_[matched - 1];
  return stop_[matched] == byte ? matched + 1 : 0;
}

std::size_t StopMatcher::feed(std::string_view text) {
  std::size_t first_end = std::string_view::npos;
  std::size_t matched = matched_;
  for (std::size_t at = 0; at < text.size(); ++at) {
    matched = extend(matched, text[at]);
    if (matched > borders_.size())
      borders_.push_back(borders_.empty() ? 0 : extend(borders_.back(), text[at]));
    if (matched < stop_.size()) continue;
    first_end = std::min(first_end, at + 1);
    matched = borders_.back();
  }
  matched_ = matched;
  return first_end;
}

// Stop strings are valid UTF-8, so a cut at the start of one never splits a character.
std::string_view release_up_to_stop(std::span<StopMatcher> matchers, std::string& held,
                                    std::size_t searched, std::string& out, bool may_stop) {
  std::string_view stop;
  std::size_t stop_at = std::string::npos;
  std::size_t safe = held.size();
  for (StopMatcher& matcher : matchers) {
    const std::size_t end = matcher.feed(std::string_view(held).substr(searched));
    if (end != std::string::npos && may_stop && searched + end - matcher.stop().size() < stop_at) {
      stop_at = searched + end - matcher.stop().size();
      stop = matcher.stop();
    }
    safe = std::min(safe, held.size() - matcher.partial_match());
  }
  out.append(held, 0, stop.empty() ? safe : stop_at);
  held.erase(0, stop.empty() ? safe : held.size());
  return stop;
}

}  // namespace baton::chat
