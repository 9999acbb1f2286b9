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
  const std::string_view stop =
      release_up_to_stop(stops_, held_, searched, shown.parts.back().text);
  if (stop.empty()) return;
  shown.stop_string = stop;
  shown.end(generation::FinishReason::stop);
}

}  // namespace baton::chat
