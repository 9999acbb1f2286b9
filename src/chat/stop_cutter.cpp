#include "baton/chat/stop_cutter.h"

#include <utility>

namespace baton::chat {

void StopCutter::follow(const Reply& whole, Reply& shown) {
  const auto open = [&](const ReplyPart& part) {
    if (!shown.finish) shown.parts.push_back({part.kind, "", part.name, part.call_id});
    for (StopMatcher& matcher : stops_) matcher = StopMatcher(matcher.stop());
  };
  const auto add = [&](const ReplyPart& part, std::string_view text) {
    if (shown.finish) return;
    if (part.kind == PartKind::content) return add_content(text, shown);
    shown.parts.back().text += text;
  };
  const auto close = [&](const ReplyPart& part) {
    if (shown.finish) return;
    shown.parts.back().text += std::exchange(held_, {});
    shown.parts.back().cut_short = part.cut_short;
  };
  cursor_.read_on(whole, open, add, close);
  if (!shown.finish) shown.finish = whole.finish;
}

void StopCutter::add_content(std::string_view text, Reply& shown) {
  const std::size_t searched = held_.size();
  held_ += text;
  std::size_t safe = held_.size();
  std::size_t stop_at = std::string::npos;
  for (StopMatcher& matcher : stops_) {
    const std::size_t end = matcher.feed(text);
    if (end != std::string::npos && searched + end - matcher.stop().size() < stop_at) {
      stop_at = searched + end - matcher.stop().size();
      shown.stop_string = matcher.stop();
    }
    safe = std::min(safe, held_.size() - matcher.partial_match());
  }
  const bool stops = stop_at != std::string::npos;
  shown.parts.back().text.append(held_, 0, stops ? stop_at : safe);
  held_.erase(0, safe);
  if (stops) shown.end(generation::FinishReason::stop);
}

}  // namespace baton::chat
