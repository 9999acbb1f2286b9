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

}  // namespace baton::chat
