#include "reply/scanner.h"

#include <algorithm>
#include <utility>

#include "baton/base/working_set.h"

namespace baton::chat {

void Scanner::feed(std::string_view text) {
  WorkingSet::note(*this);
  if (!mark_) {
    dropped_ += next_;
    text_.erase(0, std::exchange(next_, 0));
  }
  text_ += text;
}

Scanner::Found Scanner::until(Markers markers, std::string& out, std::size_t limit) {
  const std::size_t room = limit - std::min(limit, out.size());
  std::size_t bytes = 0;
  Found found = match(markers, next_);
  while (found == "" && next_ + bytes < text_.size() &&
         (bytes < room || is_continuation(text_[next_ + bytes]))) {
    found = match(markers, next_ + ++bytes);
  }
  out += advance(bytes);
  if (found) advance(found->size());
  return found;
}

Scanner::Found Scanner::take(Markers markers) {
  const Found found = match(markers, next_);
  if (found) advance(found->size());
  return found;
}

Scanner::Found Scanner::next(Markers markers, std::string& space) {
  space += advance(std::min(text_.find_first_not_of(kWhiteSpace, next_), text_.size()) - next_);
  return take(markers);
}

Scanner::Found Scanner::look_ahead_to(std::string_view marker, std::size_t limit) const {
  const std::string_view window = std::string_view(text_).substr(next_, limit + marker.size());
  const std::size_t at = window.find(marker);
  if (at != std::string_view::npos) return window.substr(0, at);
  return closed_ || window.size() == limit + marker.size() ? Found("") : std::nullopt;
}

void Scanner::skip_fragment(Markers markers) {
  const std::string_view rest = std::string_view(text_).substr(next_);
  if (std::ranges::any_of(markers,
                          [&](std::string_view marker) { return marker.starts_with(rest); }))
    advance(rest.size());
}

void Scanner::unread(std::string_view marker) {
  next_ -= marker.size();
  if (recorded_) recorded_->resize(recorded_->size() - marker.size());
}

std::string Scanner::stop_recording() {
  return std::exchange(recorded_, std::nullopt).value_or("");
}

void Scanner::rewind() {
  next_ = *std::exchange(mark_, std::nullopt);
  recorded_.reset();
}

void Scanner::edit_rest(const std::function<void(std::string&)>& edit) {
  std::string rest = text_.substr(next_);
  edit(rest);
  text_.replace(next_, std::string::npos, rest);
}

Scanner::Found Scanner::match(Markers markers, std::size_t at) const {
  const std::string_view rest = std::string_view(text_).substr(at);
  if (rest.empty()) return closed_ ? Found("") : std::nullopt;
  for (const std::string_view marker : markers) {
    if (marker.empty() || marker.front() != rest.front()) continue;
    if (rest.starts_with(marker)) return marker;
    if (!closed_ && marker.starts_with(rest)) return std::nullopt;
  }
  return "";
}

std::string_view Scanner::advance(std::size_t bytes) {
  const std::string_view taken = std::string_view(text_).substr(next_, bytes);
  next_ += bytes;
  if (recorded_) *recorded_ += taken;
  return taken;
}

}  // namespace baton::chat
